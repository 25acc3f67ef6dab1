"""What helm printed for one cluster, and what in it is secret: the content of a saved rendering.

Format 1 holds only the files. What is secret in them is learnt when they are next opened, from a rendering
with stand-ins alone. The files are never rendered again for that, so generated passwords stay as they are.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import orjson

from reconciler.api.encoding import canonical, digest
from reconciler.kube.blobs import Damaged, check_format
from reconciler.sources.dependence import Derived, derive, every_field
from reconciler.sources.helm import Helm, Release, Target

FORMAT = 2


def _secrecy(release: Release) -> str:
    """Changes when a value moves into or out of a Secret, though the values stay the same."""
    return "" if release.stand_in is None else digest(canonical(release.stand_in))


@dataclass(frozen=True, slots=True)
class ChartOutput:
    files: Mapping[str, bytes] = field(repr=False)
    derived: Derived | None = None
    """None until it is learnt."""
    secrecy: str = ""

    def is_learnt_for(self, release: Release) -> bool:
        return self.derived is not None and self.secrecy == _secrecy(release)

    async def learnt(self, helm: Helm, release: Release, target: Target | None) -> "ChartOutput":
        """The same files, with what is secret in them. It runs helm only if the release has secret values."""
        if release.stand_in is None:
            return ChartOutput(self.files, Derived())
        second = await helm.render_stand_in(release, target)
        derived = await asyncio.to_thread(derive, release, self.files, second)
        return ChartOutput(self.files, derived, _secrecy(release))

    async def secrets(self, like: Release | None) -> Derived:
        """What is secret in it. If that was never learnt, anything may be.

        `like` is a release of the same chart, by which the public words are known.
        """
        if self.derived is not None:
            return self.derived
        found = await asyncio.to_thread(every_field, self.files)
        if like and like.stand_in is not None:
            found |= await asyncio.to_thread(derive, like, self.files, None)
        return found

    def encode(self) -> bytes:
        return orjson.dumps(
            {
                "format": FORMAT,
                "files": {path: data.decode(errors="replace") for path, data in self.files.items()},
                "derived": None if self.derived is None else self.derived.wire(),
                "secrecy": self.secrecy,
            }
        )

    @classmethod
    def decode(cls, data: bytes, what: str) -> Self:
        try:
            stored = orjson.loads(data)
            check_format(stored["format"], FORMAT, what)
            files = {path: text.encode() for path, text in stored["files"].items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Damaged("it is malformed") from None
        try:
            return cls(files, Derived.from_wire(stored["derived"]), stored["secrecy"])
        except (KeyError, TypeError):
            return cls(files)
