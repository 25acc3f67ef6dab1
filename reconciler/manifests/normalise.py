"""Checks that a value is an object, and gives it the one form that is hashed, compared and applied.

This runs when a manifest is read and again after variables and patches, so it is idempotent, and it lets
a `${VARIABLE}` stand for any value. Schemas are the API server's business: only what would break a request,
or apply wrongly without complaint, is handled here.
"""

import base64
import re
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from reconciler.api.encoding import Json, dig, digest
from reconciler.api.errors import Problem, Reason
from reconciler.manifests.documents import unshare
from reconciler.manifests.kinds import (
    CLUSTER_SCOPED,
    CONTAINER_LISTS,
    TEMPLATE_PATHS,
    group_kind,
    maps_in,
    pod_spec,
)
from reconciler.manifests.mistaken import ENCRYPTED, is_encrypted
from reconciler.manifests.model import Origin

FieldPath = tuple[str | int, ...]

_SERVER_METADATA = (
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
)
_SERVER_ANNOTATIONS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
)
_HOOK_ANNOTATIONS = ("addonset.dev/hook", "argocd.argoproj.io/hook", "helm.sh/hook")
_VARIABLE = re.compile(r"\$\{[A-Za-z_][\w.-]*\}")
_API_VERSION = re.compile(r"(?:[A-Za-z0-9][A-Za-z0-9.-]*/)?[A-Za-z0-9][A-Za-z0-9-]*")
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]*")
_PATH_SEGMENT = re.compile(r"(?!\.\.?\Z)[^/%\x00-\x1f\x7f]+")
_ENV_REFERENCE = re.compile(r"\$\$|\$\(([^()$]*)\)")


class Invalid(Exception):
    """A field that is wrong, before it is known where the object was written."""

    def __init__(self, path: FieldPath, text: str) -> None:
        super().__init__(path, text)
        self.path = path
        self.text = text


def normalise(obj: Json, origin: Origin, warn: Callable[[str], None], *, sensitive: bool = False) -> Json:
    """A cleaned copy. Messages start with the origin, and quote nothing of an object that is `sensitive`."""
    try:
        return clean(unshare(obj), lambda text: warn(f"{origin}: {text}"), sensitive=sensitive)
    except Invalid as invalid:
        raise Problem(Reason.INVALID_MANIFEST, f"{origin}: {invalid.text}") from None
    except orjson.JSONEncodeError:
        raise Problem(
            Reason.INVALID_MANIFEST, f"{origin}: the object is nested too deeply. Flatten it."
        ) from None


def clean(obj: Any, warn: Callable[[str], None], *, sensitive: bool) -> Json:
    """`normalise` in place and without an origin, so that the reader can cache the result."""
    if not isinstance(obj, dict):
        raise Invalid((), _not_an_object(obj))
    if is_encrypted(obj):
        _check_encrypted(obj, warn)
    _check_type(obj)
    _Cleaner(obj, warn, sensitive).run()
    return obj


def _not_an_object(value: Any) -> str:
    if (
        isinstance(value, str)
        and re.fullmatch(r"[A-Za-z0-9+/ \n]{16,}={0,2}", value)
        and " " not in value[:16]
    ):
        return "this looks like base64, not YAML. Decode it: it may have been encoded twice."
    return "this is not a Kubernetes object. Write a map with apiVersion, kind and metadata, or remove it."


def _fits(pattern: re.Pattern[str], value: Any) -> bool:
    return isinstance(value, str) and pattern.fullmatch(_VARIABLE.sub("x", value)) is not None


def _awaits_variable(value: Any) -> bool:
    return isinstance(value, str) and _VARIABLE.search(value) is not None


def _check_encrypted(obj: Json, warn: Callable[[str], None]) -> None:
    """An operator on the cluster may decrypt a custom resource, as one does for the kind SopsSecret."""
    typed = _fits(_KIND, obj.get("kind")) and _fits(_API_VERSION, obj.get("apiVersion"))
    group, kind = group_kind(obj) if typed else ("", "")
    if "." not in group or group.endswith(".k8s.io"):
        raise Invalid((), ENCRYPTED)
    if "sops" not in f"{group} {kind}".lower():
        warn(ENCRYPTED)


def _check_type(obj: Json) -> None:
    for field, pattern, example in (("kind", _KIND, "Deployment"), ("apiVersion", _API_VERSION, "apps/v1")):
        if obj.get(field) in (None, ""):
            raise Invalid((), f"the object has no {field}. Add one, such as `{field}: {example}`.")
        if not _fits(pattern, obj[field]):
            raise Invalid((field,), f"{field} is malformed. Write it like `{field}: {example}`.")


class _Cleaner:
    def __init__(self, obj: Json, warn: Callable[[str], None], sensitive: bool) -> None:
        self.obj, self.warn, self.sensitive = obj, warn, sensitive
        self.type = group_kind(obj)
        self.title = "the object" if sensitive else f"the {obj['kind']}"

    def run(self) -> None:
        obj = self.obj
        self.identity()
        obj.pop("status", None)
        self.metadata()
        for path, template in self.templates():
            self.template(path, template)
        if spec := pod_spec(obj):
            for field in CONTAINER_LISTS:
                for index, container in maps_in(spec.get(field)):
                    self.env((*TEMPLATE_PATHS.get(self.type, ()), "spec", field, index, "env"), container)
                    self.ports(container)
        if self.type == ("", "Secret"):
            self.secret()
        elif self.type == ("", "Service") and isinstance(obj.get("spec"), dict):
            self.ports(obj["spec"])
            if obj["spec"].get("clusterIP") in ("", None):
                obj["spec"].pop("clusterIP", None)
        elif self.type == ("rbac.authorization.k8s.io", "ClusterRole") and obj.get("aggregationRule"):
            obj.pop("rules", None)

    def quote(self, text: str) -> str:
        """A name from the object, where it may be shown."""
        return "" if self.sensitive or self.type == ("", "Secret") else f" {text[:100]!r}"

    def identity(self) -> None:
        metadata = self.obj.get("metadata")
        if not isinstance(metadata, dict):
            raise Invalid(("metadata",), f"{self.title} has no metadata.name. Add one.")
        if metadata.get("name") in (None, ""):
            metadata["name"] = self.generated_name(metadata)
        if self.type in CLUSTER_SCOPED or metadata.get("namespace") in (None, ""):
            metadata.pop("namespace", None)
        for field in ("name", "namespace"):
            value, path = metadata.get(field, "absent"), ("metadata", field)
            if not isinstance(value, str):
                raise Invalid(path, f"metadata.{field} of {self.title} is not a string. Put it in quotes.")
            if not _PATH_SEGMENT.fullmatch(value):
                raise Invalid(
                    path,
                    f"metadata.{field}{self.quote(value)} of {self.title} cannot go in a URL. "
                    'Choose one without "/", "%" or control characters, other than "." and "..".',
                )
        if not self.sensitive:
            self.title = f"{self.obj['kind']} {metadata['name'][:253]}"

    def generated_name(self, metadata: Json) -> str:
        prefix = metadata.get("generateName")
        if not prefix or not isinstance(prefix, str):
            raise Invalid(("metadata",), f"{self.title} has no metadata.name. Add one.")
        hook = next(filter(None, (dig(metadata, "annotations", key) for key in _HOOK_ANNOTATIONS)), None)
        if hook is None:
            raise Invalid(
                ("metadata", "generateName"),
                f"{self.title} has only generateName, so it could never be found again. "
                "Give it a metadata.name, or make it a hook with the annotation addonset.dev/hook.",
            )
        del metadata["generateName"]
        # A Job's name goes into a label, which holds 63 characters.
        return (prefix if _awaits_variable(prefix) else prefix[:58]) + digest(prefix, str(hook))[:5]

    def metadata(self) -> None:
        metadata = self.obj["metadata"]
        for field in _SERVER_METADATA:
            metadata.pop(field, None)
        annotations = metadata.get("annotations")
        if isinstance(annotations, dict) and annotations:
            kept = {key: value for key, value in annotations.items() if key not in _SERVER_ANNOTATIONS}
            metadata["annotations"] = kept or None
        for field in ("labels", "annotations"):
            self.strings(metadata, ("metadata", field))

    def strings(self, parent: Json, path: FieldPath) -> None:
        """A map of strings, in which the API server reads null as the empty string."""
        field = str(path[-1])
        values = parent.get(field)
        if values is None:
            parent.pop(field, None)
        elif isinstance(values, dict):
            for key, value in values.items():
                if value is None:
                    values[key] = ""
                elif not isinstance(value, str):
                    raise Invalid(
                        (*path, key),
                        f"in the {field} of {self.title}, the entry{self.quote(key)} is not a string. "
                        "Put its value in quotes.",
                    )
        elif not _awaits_variable(values):
            raise Invalid(path, f"{field} of {self.title} is not a map. Write it as lines of `key: value`.")

    def templates(self) -> Iterator[tuple[FieldPath, Any]]:
        if path := TEMPLATE_PATHS.get(self.type):
            yield path, dig(self.obj, *path)
        if self.type == ("batch", "CronJob"):
            yield ("spec", "jobTemplate"), dig(self.obj, "spec", "jobTemplate")
        if self.type == ("apps", "StatefulSet"):
            for index, claim in maps_in(dig(self.obj, "spec", "volumeClaimTemplates")):
                claim.pop("status", None)
                yield ("spec", "volumeClaimTemplates", index), claim

    def template(self, path: FieldPath, template: Any) -> None:
        metadata = dig(template, "metadata")
        if isinstance(metadata, dict):
            metadata.pop("creationTimestamp", None)
            for field in ("labels", "annotations"):
                self.strings(metadata, (*path, "metadata", field))

    def env(self, path: FieldPath, container: Json) -> None:
        """Server-side apply refuses two entries of one name; the kubelet lets the last one win."""
        entries = [(i, e) for i, e in maps_in(container.get("env")) if isinstance(e.get("name"), str)]
        last = {entry["name"]: index for index, entry in entries}
        if len(last) == len(entries):
            return
        overridden: set[str] = set()
        dropped: set[int] = set()
        for index, entry in entries:
            name = entry["name"]
            if index == last[name]:
                for used in _ENV_REFERENCE.findall(str(entry.get("value", ""))):
                    if used in overridden:
                        raise Invalid(
                            (*path, index),
                            f"{self.title} sets the env variable{self.quote(used)} twice, and an entry "
                            "refers to the first value. Server-side apply keeps only one: rename the first.",
                        )
                overridden.discard(name)
            else:
                overridden.add(name)
                dropped.add(index)
                self.warn(f"{self.title} sets the env variable{self.quote(name)} twice; the last one wins.")
        container["env"] = [entry for index, entry in enumerate(container["env"]) if index not in dropped]

    def ports(self, parent: Json) -> None:
        """The protocol is half of a port's key, so it must be there to match a live port."""
        for _, port in maps_in(parent.get("ports")):
            if not port.get("protocol"):
                port["protocol"] = "TCP"

    def secret(self) -> None:
        """No manager owns the `data` that the server makes from `stringData`, so no key would ever leave."""
        obj = self.obj
        self.strings(obj, ("data",))
        self.strings(obj, ("stringData",))
        data, plain = obj.get("data", {}), obj.get("stringData", {})
        if isinstance(data, str) or isinstance(plain, str):
            return
        for key, value in data.items():
            if key not in plain and not _awaits_variable(value):
                data[key] = value.replace("\n", "").replace("\r", "")
                try:
                    base64.b64decode(data[key], validate=True)
                except ValueError:
                    raise Invalid(
                        ("data", key),
                        f"a value in the data of {self.title} is not base64. "
                        "Encode it, or move it to stringData.",
                    ) from None
        obj.pop("stringData", None)
        if plain:
            obj["data"] = data | {
                key: base64.b64encode(text.encode()).decode() for key, text in plain.items()
            }
