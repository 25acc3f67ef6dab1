"""End-to-end tests against real API servers and a real controller process.

    from tests.harness import configmap, deployment

    def test_editing_a_configmap_upgrades_every_matching_cluster(fleet):
        first, second = fleet.clusters(2)
        fleet.configmap("web", deployment("web", image="web:1"), configmap("settings"))
        fleet.addonset("web")   # UpgradeOnChange, every cluster, ConfigMap "web", the test's namespace
        fleet.ready("web")

        mark = first.audit.mark()
        fleet.configmap("web", deployment("web", image="web:2"), configmap("settings"))
        fleet.ready("web")

        pod_spec = second.get("Deployment", "web")["spec"]["template"]["spec"]
        assert pod_spec["containers"][0]["image"] == "web:2"
        assert [w.name for w in first.audit.writes_since(mark) if not w.ledger] == ["web"]

Each pytest process starts its clusters and its controller when a test first needs them, and shares them from
then on. A test has namespaces of its own, so it costs a few requests. A test that leaves cluster-scoped
objects behind, installs a real addon or stops an API server takes `fleet.fresh_cluster()`, which costs a few
seconds.

Fixtures, from `tests/conftest.py`: `fleet`; `cluster`, one shared cluster with no management cluster and no
controller; `program("helm")`; `addons`; `shared`, for `shared.sandbox`. docs/reference/sandbox.md
tells how to make pods fail, wait or hang.
"""

from tests.harness.client import ApiError
from tests.harness.manifests import (
    claim_template,
    configmap,
    crd,
    daemonset,
    deployment,
    job,
    pod,
    secret,
    service,
    statefulset,
    to_yaml,
)
from tests.harness.waits import consistently, eventually

__all__ = [
    "ApiError",
    "claim_template",
    "configmap",
    "consistently",
    "crd",
    "daemonset",
    "deployment",
    "eventually",
    "job",
    "pod",
    "secret",
    "service",
    "statefulset",
    "to_yaml",
]
