"""The addon that a team runs: a Namespace, a hook, a workload and settings, and a chart beside them.

As in `sources`, each object carries the number of the edit that last touched it.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass, replace

from hack.fault_injection.sources import EDIT
from reconciler.api.encoding import Json
from tests.harness import manifests
from tests.harness.hooks import hook

WORKLOAD, HOOK = "web", "migrate"
DATABASE, LOGIN, INSTALL_HOOK = "db", "db-login", "db-install"
CLUSTER_LIMIT, OBJECT_LIMIT = 1, 3
_SETTINGS = 5

_LOGIN = """
{{- $password := randAlphaNum 24 | b64enc }}
{{- if .Values.lookup }}
{{- $password = dig "data" "password" $password (lookup "v1" "Secret" .Release.Namespace "db-login") }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {name: db-login}
data: {password: {{ $password }}}
"""
_DATABASE = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: db, annotations: {chaos.example/edit: "{{ .Values.edit }}"}}
spec:
  progressDeadlineSeconds: {{ if .Values.broken }}1{{ else }}600{{ end }}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: main, image: "db:{{ .Values.edit }}{{ if .Values.broken }}-broken{{ end }}"}]}
"""
CHART = {
    "templates/login.yaml": _LOGIN,
    "templates/database.yaml": _DATABASE,
    "templates/hooks.yaml": manifests.to_yaml(
        hook(INSTALL_HOOK, "pre-install", key="helm.sh/hook"),
        hook("db-upgrade", "post-upgrade,post-rollback", key="helm.sh/hook"),
    ),
}


@dataclass(frozen=True)
class Addon:
    namespace: str
    lookup: bool
    """Whether the chart keeps its password by `lookup`. If not, its values must never be edited."""
    objects: Mapping[str, int]
    """The edit of each object in the ConfigMap, in the file's order."""
    hook: int = 1
    chart: int = 1
    broken: str = ""
    """WORKLOAD, HOOK or DATABASE."""

    @classmethod
    def first(cls, namespace: str, *, lookup: bool) -> "Addon":
        return cls(namespace, lookup, {**{f"settings-1-{n}": 1 for n in range(_SETTINGS)}, WORKLOAD: 1})

    @property
    def state(self) -> dict[str, int]:
        """What a cluster that has it holds, hooks apart."""
        return {**self.uninstalled, LOGIN: 0, DATABASE: self.chart, **self.objects}

    @property
    def uninstalled(self) -> dict[str, int]:
        return {self.namespace: 0}

    def edited(self, number: int, rng: random.Random, part: str, *, broken: bool = False) -> "Addon":
        """An edit is of the chart's values or of the ConfigMap, so that it makes one revision."""
        if part == DATABASE:
            return replace(self, chart=number, broken=part if broken else "")
        settings = [name for name in self.objects if name != WORKLOAD]
        kept = {name: self.objects[name] for name in rng.sample(settings, min(len(settings), _SETTINGS - 1))}
        added = {f"settings-{number}-{n}": number for n in range(_SETTINGS - len(kept))}
        return replace(
            self, objects={**kept, **added, WORKLOAD: number}, hook=number, broken=part if broken else ""
        )

    def truncated(self, number: int, rng: random.Random) -> "Addon":
        """An edit whose file lost its end, and with it more objects than the limit allows."""
        left = list(self.objects)[: rng.randrange(len(self.objects) - OBJECT_LIMIT)]
        return replace(self, objects=dict.fromkeys(left, number), hook=number)

    def values(self) -> Json:
        return {"edit": self.chart, "lookup": self.lookup, "broken": self.broken == DATABASE}

    def manifests(self) -> list[Json]:
        image = f"migrate:{self.hook}{'-fail' if self.broken == HOOK else ''}"
        return [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}},
            hook(HOOK, "PreSync", image=image, annotations={EDIT: str(self.hook)}),
            *(self._object(name, str(edit)) for name, edit in self.objects.items()),
        ]

    def _object(self, name: str, edit: str) -> Json:
        found: Json
        if name != WORKLOAD:
            found = manifests.configmap(name, {"edit": edit}, annotations={EDIT: edit})
        else:
            image, deadline = (f"web:{edit}-broken", 1) if self.broken == WORKLOAD else (f"web:{edit}", 600)
            found = manifests.deployment(
                name, image=image, annotations={EDIT: edit}, progressDeadlineSeconds=deadline
            )
        return found
