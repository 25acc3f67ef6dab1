"""What the benchmarks install: two releases of a CNI, real or generated, and small sets for a large fleet."""

import re
from pathlib import Path
from typing import NamedTuple

from reconciler.api.encoding import Json
from reconciler.manifests.documents import dump_yaml


class Addon(NamedTuple):
    name: str
    old: bytes
    new: bytes

    def edited(self, number: int) -> bytes:
        """The new release with another tag on its last image."""
        last = list(re.finditer(rb"image: \S+", self.new))[-1]
        return self.new[: last.end()] + b"-edit%d" % number + self.new[last.end() :]


def from_folder(folder: Path) -> Addon:
    files = sorted(folder.glob("*.yaml"))
    if len(files) != 2:
        raise SystemExit(
            f"{folder} must hold two releases, as two .yaml files whose names sort oldest first."
        )
    return Addon(
        f"{folder.name} {files[0].stem} → {files[1].stem}", files[0].read_bytes(), files[1].read_bytes()
    )


def _object(api_version: str, kind: str, name: str, **rest: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}


def deployment(name: str, tag: str) -> Json:
    labels = {"app": name}
    pod = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "main", "image": f"example.com/{name}:{tag}"}]},
    }
    return _object("apps/v1", "Deployment", name, spec={"selector": {"matchLabels": labels}, "template": pod})


def _crd(number: int, fields: int, release: int) -> Json:
    text = f"What this setting does as of release {release}. " * 2
    properties = {f"field{index}": {"type": "string", "description": text} for index in range(fields)}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}}
    spec = {
        "group": "bench.example.com",
        "scope": "Cluster",
        "names": {"kind": f"Thing{number}", "plural": f"thing{number}s"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
    }
    return _object(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"thing{number}s.bench.example.com", spec=spec
    )


def small_set(name: str, tag: str, objects: int = 20) -> list[Json]:
    """Six kinds, one of them a workload whose image has this tag."""
    rbac = "rbac.authorization.k8s.io"
    subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    fixed = [
        _object("v1", "ServiceAccount", name),
        _object(
            f"{rbac}/v1", "Role", name, rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
        ),
        _object(
            f"{rbac}/v1",
            "RoleBinding",
            name,
            roleRef={"apiGroup": rbac, "kind": "Role", "name": name},
            subjects=[subject],
        ),
        _object("v1", "Service", name, spec={"selector": {"app": name}, "ports": [{"port": 80}]}),
        deployment(name, tag),
    ]
    settings = (
        _object("v1", "ConfigMap", f"{name}-{n}", data={"settings": "x" * 500})
        for n in range(objects - len(fixed))
    )
    return [*settings, *fixed]


def generated(crds: int = 24, fields: int = 75) -> Addon:
    """Of a CNI's size and shape: 39 objects in 350 KB, most of it CRDs, which a new release rewords."""
    old, new = (
        dump_yaml(
            [*(_crd(n, fields, release) for n in range(crds)), *small_set("cni", f"v{release}", 15)]
        ).encode()
        for release in (1, 2)
    )
    return Addon("a generated addon", old, new)
