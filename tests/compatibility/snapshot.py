"""A surface, its snapshot, and the rule that compares them.

A surface maps each thing that the product offers to its traits. In a snapshot, a line holds one thing:

    reconciler.api.wording.some | argument 1 is items | requires items | takes items

No thing and no trait may go. A trait that begins with "requires" is a demand on the user, so its rule is the
reverse: it may go, but a thing in the snapshot may gain none.
"""

import os
from collections import defaultdict
from pathlib import Path

FOLDER = Path(__file__).with_name("surface")
EXTEND = "ADDONSET_EXTEND_SURFACE"
_SEPARATOR = " | "


def new_surface():
    return defaultdict(set)


def read(name):
    path = FOLDER / f"{name}.txt"
    lines = path.read_text().splitlines() if path.exists() else []
    return {thing: set(traits) for thing, *traits in (line.split(_SEPARATOR) for line in lines)}


def breaks(pinned, offered):
    """Each way in which something written against `pinned` could fail against `offered`."""
    found = []
    for thing, traits in sorted(pinned.items()):
        if thing not in offered:
            found.append(f"{thing} is gone")
            continue
        found += [f"{thing} has lost: {t}" for t in sorted(traits - offered[thing]) if not _demands(t)]
        found += [f"{thing} now {t}" for t in sorted(offered[thing] - traits) if _demands(t)]
    return found


def check(name, offered):
    """Fail if the surface has shrunk. With EXTEND set, also add what is new to the snapshot."""
    __tracebackhide__ = True
    found = breaks(read(name), offered)
    assert not found, "\n".join(["This breaks what was released. Keep the old beside the new.", *found])
    if os.environ.get(EXTEND) == "1":
        lines = (_SEPARATOR.join([thing, *sorted(traits)]) for thing, traits in sorted(offered.items()))
        (FOLDER / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
    assert read(name), f"The snapshot {FOLDER / name}.txt is missing or empty. Restore it from Git."


def _demands(trait):
    return trait.startswith("requires ")
