"""The servers, proxies and replicas of a run, and what can be read from them."""

import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TypeVar
from urllib.parse import parse_qs, urlsplit

import requests

from hack.fault_injection.addon import CHART, DATABASE
from hack.fault_injection.checks import Write
from hack.fault_injection.sources import EDIT, KINDS
from reconciler.api import names
from reconciler.api.encoding import Json, dig
from reconciler.sandbox import seed
from reconciler.sandbox.local import Sandbox
from tests.harness import manifests
from tests.harness.charts import ChartRepository
from tests.harness.client import ApiError, Connection
from tests.harness.cluster import Cluster
from tests.harness.controller import Controller
from tests.harness.proxy import Proxy
from tests.harness.replicas import Replica, agreed, names_served_by

T = TypeVar("T")

NAMESPACE = "chaos"
SELECTOR = {"fleet": "chaos"}
CANARY = {"ring": "canary"}
_OURS = re.compile(r"(object|hook)-\w+")
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "namespaces": ["kube-system"]},
        {
            "level": "Request",
            "verbs": ["create", "update", "patch", "delete"],
            "userGroups": ["system:masters", f"system:serviceaccounts:{NAMESPACE}"],
            "resources": [
                {"group": "", "resources": ["configmaps", "secrets", "namespaces"]},
                {"group": "apps", "resources": ["deployments"]},
                {"group": "batch", "resources": ["jobs"]},
            ],
        },
        {"level": "None"},
    ],
}


def patiently(request: Callable[[], T]) -> T:
    """Repeat a request of the run's own while its server is being restarted."""
    deadline = time.monotonic() + 180
    while True:
        try:
            return request()
        except (requests.RequestException, ApiError, LookupError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


class Rig:
    def __init__(self, sandbox: Sandbox, count: int) -> None:
        self.sandbox = sandbox
        policy = sandbox.directory / "audit-policy.json"
        policy.write_text(json.dumps(_AUDIT_POLICY))
        flags = [f"--audit-policy-file={policy}"]
        home = sandbox.add(seed.MANAGEMENT, start=False, controllers=False)
        planes = [sandbox.add(f"workload-{n}", start=False, apiserver_flags=flags) for n in range(count)]
        sandbox.start([home, *planes])
        seed.install_crds(home.admin)
        self.management = Cluster(home, Connection(home), home.name, NAMESPACE)
        self.replicas = [
            Replica(sandbox.processes, self.management, sandbox.directory / f"replica-{n}") for n in (1, 2)
        ]
        for replica in self.replicas:
            replica.launch()
        members = agreed(self.management, 2)
        shares = [names_served_by(replica, members, NAMESPACE) for replica in self.replicas]
        self.clusters = [
            Cluster(plane, Connection(plane), next(shares[n % 2]), NAMESPACE)
            for n, plane in enumerate(planes)
        ]
        self.proxies = {cluster.name: Proxy(cluster) for cluster in self.clusters}
        self.locks: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)
        """One for each replica and server, held by a fault that stops it."""
        self.calm = threading.Event()
        self.crashes: list[str] = []
        self.tokens: dict[str, str] = {}
        self.retired: set[str] = set()
        self.charts = ChartRepository(sandbox.directory / "charts")
        self.charts.publish(CHART, name=DATABASE)
        self._second: tuple[Cluster, Controller] | None = None
        for cluster in self.clusters:
            self._admit(cluster)
            self.rotate(cluster)

    @property
    def every_proxy(self) -> list[Proxy]:
        return [*self.proxies.values(), *(replica.proxy for replica in self.replicas)]

    def close(self) -> None:
        for replica in self.replicas:
            replica.close()
        for proxy in self.proxies.values():
            proxy.close()
        self.charts.close()
        if self._second:
            self._second[1].kill()

    @property
    def controllers(self) -> list[Controller]:
        return [*self.replicas, *([self._second[1]] if self._second else [])]

    def second_management(self) -> Cluster:
        """Started at first use, with a controller of its own. It reaches the clusters without proxies."""
        with self.locks["second"]:
            if self._second is None:
                plane = self.sandbox.add("second-management", controllers=False)
                seed.install_crds(plane.admin)
                second = Cluster(plane, Connection(plane), plane.name, NAMESPACE)
                for cluster in self.clusters:
                    second.apply(self._registration(cluster, cluster.kubeconfig_text))
                log = self.sandbox.directory / "second-controller.log"
                self._second = second, Controller(self.sandbox.processes, plane.kubeconfig, log)
                self._second[1].start("--namespace", NAMESPACE, "--controller-namespace", NAMESPACE)
            return self._second[0]

    def _registration(self, cluster: Cluster, kubeconfig: str) -> Json:
        ring = CANARY if cluster is self.clusters[0] else {}
        return seed.cluster_secret(cluster.name, kubeconfig, SELECTOR | ring)

    def revive(self, replica: Replica) -> None:
        """As a kubelet would. The only reason to exit is a server that does not answer at the start."""
        if not replica.running:
            if "The management cluster does not answer" not in replica.logs()[-300:]:
                self.crashes.append(replica.fault())
            replica.launch()

    def _admit(self, cluster: Cluster) -> None:
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
        account = {"kind": "ServiceAccount", "name": "default", "namespace": NAMESPACE}
        head = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding"}
        cluster.create({**head, "metadata": {"name": NAMESPACE}, "roleRef": role, "subjects": [account]})
        # The server would honour an old token for an hour.
        self.proxies[cluster.name].answer(
            lambda r: r.headers.get("Authorization", "").removeprefix("Bearer ") in self.retired,
            401,
            times=None,
        )

    def rotate(self, cluster: Cluster) -> None:
        """Revoke the cluster's token, and then put a new one in its kubeconfig."""
        path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default/token"
        token = patiently(lambda: cluster.request("POST", path, {"spec": {"expirationSeconds": 86400}}))
        self.retired.add(self.tokens.get(cluster.name, "none"))
        self.tokens[cluster.name] = token["status"]["token"]
        text = cluster.plane.token_kubeconfig(self.tokens[cluster.name])
        text = text.replace(cluster.plane.server, self.proxies[cluster.name].server)
        patiently(lambda: self.management.apply(self._registration(cluster, text)))

    def publish(self, name: str, objects: list[Json]) -> None:
        source = manifests.configmap(name, {"manifests.yaml": manifests.to_yaml(*objects)})
        patiently(lambda: self.management.apply(source))

    def add_set(self, name: str, spec: Json) -> None:
        common = {
            "clusterSelector": {"matchLabels": SELECTOR},
            "strategy": "UpgradeOnChange",
            "resources": [{"kind": "ConfigMap", "name": name}],
            "targetNamespace": NAMESPACE,
            "prune": True,
        }
        head = {"apiVersion": "addonset.dev/v1", "kind": "AddonSet", "metadata": {"name": name}}
        self.management.create({**head, "spec": common | spec})


def live_objects(cluster: Cluster) -> dict[str, Json]:
    found = (obj for kind in KINDS for obj in cluster.list(kind))
    return {obj["metadata"]["name"]: obj for obj in found if _OURS.fullmatch(obj["metadata"]["name"])}


def audited_writes(log: Path) -> Iterator[Write]:
    for line in log.read_bytes().splitlines():
        if b'"userAgent":"addonset' not in line:
            continue
        try:
            event = json.loads(line[line.rfind(b'{"kind":"Event","apiVersion":"audit') :])
        except ValueError:  # A server that is killed may leave half a line.
            continue
        query, code = parse_qs(urlsplit(event["requestURI"]).query), dig(event, "responseStatus", "code")
        if code in (200, 201, 202) and "dryRun" not in query:
            yield Write(
                datetime.fromisoformat(event["stageTimestamp"]).timestamp(),
                "delete" if event["verb"] == "delete" else "create" if code == 201 else "update",
                event["objectRef"]["resource"],
                event["objectRef"].get("name", ""),
                int(dig(event, "requestObject", "metadata", "annotations", EDIT) or 0),
                dig(event, "requestObject", "metadata", "labels", names.OWNER_LABEL) or "",
                event["objectRef"].get("namespace") or event["objectRef"].get("name", ""),
                dig(event, "requestObject", "data", "password") or "",
            )
