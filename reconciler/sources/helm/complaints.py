"""Turns helm's error output into one line that is safe to show.

A template can print a secret in any form: quoted, cut short, in capitals, in base64. So where secrets are
in play, the values themselves are struck out, and then every word that is not known to be public: a word
of the chart's own files, of helm's messages, or of the release's name and place.
"""

import re

from reconciler.sources.helm.chart import unpack
from reconciler.sources.helm.model import Release, Target
from reconciler.sources.helm.values import scalars
from reconciler.sources.helm.words import WORD, PublicWords, secret_values
from reconciler.sources.remote.model import shown

_HIDDEN = "***"
_PLACE = re.compile(r"((?:[\w.-]+/)+[\w.-]+\.(?:ya?ml|tpl|txt|json)(?::\d+){0,2}|\bline \d+)")
_HELM_WORDS = """
    a additional allowed an and api apiresource apiversion are args array associated at bad be block bool
    boolean but by call called calling can cannot character chart charts cluster colon command context
    converting could decode decoding defined dependencies did directory document does don end eof error
    evaluate evaluating executing execution expected failed false field file find float64 following for
    forbidden found from function get given go got group has have in include incompatible indentation index
    indicator installable instead int int64 integer interface into invalid is json key kind kubernetes
    kubeversion length library line list load lookup map mapping match maximum meet metadata minimum missing
    must name namespace nil no node not null number object of on one operand or out parse pattern pointer
    properties property range required requires resource s scalar scanning schema scope sequence server
    simple slice specifications start str stream string struct t template templates that the this to token
    tpl true type unable unexpected unknown unmarshal unmarshaling unterminated user valid validation value
    values variable want when which while with wrong yaml
"""


def explain(complaint: str, release: Release, target: Target | None, *, looks_up: bool) -> str:
    text = complaint.partition("Error: ")[2] or complaint
    text = text.partition("Use --debug flag")[0].strip()
    if target and re.match(
        r"(?i)(cluster reachability|kubernetes cluster unreachable|could not get \w+)", text
    ):
        return f"helm cannot reach {target.credentials.server}, or was refused there. It will be tried again."
    if "unknown flag" in text.partition("\n")[0][:20]:
        return "this helm is too old. Install Helm 3.17 or later."
    if release.sensitive or looks_up:
        text = _scrub(text, release, target)
    return f"helm cannot render it: {shown(text, 800).rstrip('.')}. Correct the values or the chart."


def _scrub(text: str, release: Release, target: Target | None) -> str:
    files = unpack(release.archive)
    public = [_HELM_WORDS, release.name, release.namespace, (target and target.user) or "", *files]
    public += [data.decode(errors="replace") for path, data in files.items() if "/crds/" not in path]
    secrets = []
    if release.sensitive:
        pieces = {
            piece.strip() for value in scalars(release.values) for piece in (value, *value.splitlines())
        }
        secrets = sorted((piece for piece in pieces if piece), key=len, reverse=True)
    else:
        public += scalars(release.values, keys=True)
    singular = {word for source in public for word in WORD.findall(source)}
    # A refusal names kinds in plural.
    words = PublicWords(
        (word + ending for word in singular for ending in ("", "s", "es")), secret_values(release)
    )
    names = {path.rpartition("/")[2] for path in files}

    def is_public(part: str) -> bool:
        return all(word in words for word in WORD.findall(part))

    def strike(part: str) -> str:
        for secret in secrets:
            if secret.lower() in part.lower():
                whole = re.escape(secret) if len(secret) > 3 else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
                part = re.sub(whole, _HIDDEN, part, flags=re.IGNORECASE)
        # A run of characters goes as a whole, or a secret's punctuation and common syllables would stay.
        return re.sub(
            r"""[^\s"'`<>()\[\]]*[^\s"'`<>()\[\]:,]""",
            lambda run: run[0] if is_public(run[0]) else _HIDDEN,
            part,
        )

    def is_known(path: str) -> bool:
        return singular.issuperset(WORD.findall(path)) or is_public(path)

    def is_place(part: str) -> bool:
        path = part.partition(":")[0]
        named = part.startswith("line ") or (path.rpartition("/")[2] in names and is_known(path))
        return named and not any(len(secret) > 3 and part in secret for secret in secrets)

    parts = _PLACE.split(text[:8000])
    return "".join(
        part if number % 2 and is_place(part) else strike(part) for number, part in enumerate(parts)
    )
