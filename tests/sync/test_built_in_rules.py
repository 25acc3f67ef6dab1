"""Each built-in rule, on statuses in the shape that its project's controller writes."""

import pytest

from reconciler.manifests.model import ObjectKey
from reconciler.sync.health.expressions import HealthRules, built_in, validate
from tests.harness.programs import ROOT


def conditions(*texts, generation=2):
    """Each as `Type=Status/Reason`."""
    listed = []
    for text in texts:
        type_, _, rest = text.partition("=")
        status, _, reason = rest.partition("/")
        listed.append(
            {"type": type_, "status": status, "reason": reason or type_, "observedGeneration": generation}
        )
    return {"conditions": listed}


def calico(*texts, version="v3.31.7", **options):
    return {"variant": "Calico", "calicoVersion": version, **conditions(*texts, **options)}


def parent(*texts, name="edge", namespace="ns", **options):
    return {"parentRef": {"name": name, "namespace": namespace}, **conditions(*texts, **options)}


def ceph(phase, health, **more):
    return {"phase": phase, "ceph": {"health": health}, **more}


ROUTE_SPEC = {"parentRefs": [{"name": "edge"}]}
UP = ("Reconciled=True", "Available=True")

# The kinds, then their healthy, progressing and failed statuses.
CASES = [
    (
        "operator.tigera.io: Installation",
        [calico("Ready=True", "Progressing=False", "Degraded=False")],
        [
            conditions("Ready=True"),
            calico("Ready=True", generation=1),
            calico("Ready=True", "Progressing=True"),
            calico("Ready=False", "Degraded=True/PodFailure"),
            calico("Degraded=True/InvalidConfigurationError", generation=1),
        ],
        [conditions("Ready=False", "Degraded=True/InvalidConfigurationError")],
    ),
    (
        "gateway.networking.k8s.io: GatewayClass",
        [conditions("Accepted=True")],
        [conditions("Accepted=Unknown/Pending"), conditions("Accepted=True", generation=1)],
        [conditions("Accepted=False/InvalidParameters")],
    ),
    (
        "gateway.networking.k8s.io: Gateway",
        [conditions("Accepted=True", "Programmed=True")],
        [
            conditions("Accepted=True", "Programmed=False/AddressNotAssigned"),
            conditions("Accepted=False/ListenersNotValid", "Programmed=False/Invalid"),
            conditions("Accepted=True", "Programmed=True", generation=1),
        ],
        [conditions("Accepted=False/UnsupportedAddress", "Programmed=False/Invalid")],
    ),
    (
        "gateway.networking.k8s.io: HTTPRoute GRPCRoute TLSRoute TCPRoute UDPRoute",
        [
            {"parents": [parent("Accepted=True", "ResolvedRefs=True")]},
            {"parents": [parent("Accepted=False/UnsupportedValue", name="former"), parent("Accepted=True")]},
        ],
        [
            {"parents": []},
            {"parents": [parent("Accepted=True", namespace="other")]},
            {"parents": [parent("Accepted=True", generation=1)]},
            {"parents": [parent("Accepted=True", "ResolvedRefs=False/BackendNotFound")]},
            {"parents": [parent("Accepted=False/NoMatchingParent")]},
        ],
        [{"parents": [parent("Accepted=False/UnsupportedValue")]}],
    ),
    (
        "cert-manager.io: Certificate",
        [conditions("Ready=True"), conditions("Ready=True", "Issuing=False/Failed")],
        [conditions("Ready=False/DoesNotExist", "Issuing=True"), conditions("Ready=True", generation=1)],
        [conditions("Ready=False/DoesNotExist", "Issuing=False/Failed")],
    ),
    (
        "cert-manager.io: CertificateRequest",
        [conditions("Approved=True", "Ready=True/Issued")],
        [conditions("Approved=True", "Ready=False/Pending")],
        [conditions("Denied=True"), conditions("Ready=False/Failed")],
    ),
    (
        "cert-manager.io: Issuer ClusterIssuer",
        [conditions("Ready=True")],
        [conditions("Ready=False/ErrGetKeyPair"), conditions("Ready=True", generation=1)],
        [conditions("Ready=False/ErrInvalidKeyPair")],
    ),
    (
        "monitoring.coreos.com: Prometheus PrometheusAgent Alertmanager ThanosRuler",
        [conditions(*UP) | {"replicas": 2, "updatedReplicas": 2}],
        [
            conditions(*UP) | {"replicas": 2, "updatedReplicas": 1},
            conditions("Reconciled=True", "Available=Degraded"),
            conditions(*UP, generation=1),
        ],
        [conditions("Reconciled=False/ReconciliationFailed", "Available=True")],
    ),
    (
        "sailoperator.io: Istio IstioRevision IstioCNI ZTunnel",
        [{"state": "Healthy", "observedGeneration": 2}],
        [{"state": "IstiodNotReady"}, {"state": "Healthy", "observedGeneration": 1}],
        [{"state": "ReconcileError"}],
    ),
    (
        "install.istio.io: IstioOperator",
        [{"status": "HEALTHY"}],
        [{"status": "RECONCILING"}],
        [{"status": "ERROR"}],
    ),
    (
        "ceph.rook.io: CephCluster",
        [ceph("Ready", "HEALTH_OK"), ceph("Ready", "HEALTH_WARN"), ceph("Connected", "HEALTH_OK")],
        [
            {"phase": "Ready"},
            ceph("Progressing", "HEALTH_OK"),
            ceph("Ready", "HEALTH_OK", observedGeneration=1),
        ],
        [ceph("Ready", "HEALTH_ERR"), {"phase": "Progressing", "state": "Error"}],
    ),
    (
        "ceph.rook.io: CephBlockPool CephFilesystem CephObjectStore CephNFS",
        [{"phase": "Ready"}],
        [{"phase": "Progressing"}],
        [{"phase": "Failure"}],
    ),
    (
        "source.toolkit.fluxcd.io: HelmRepository",
        [conditions("Ready=True")],
        [conditions("Ready=Unknown", "Reconciling=True")],
        [conditions("Ready=False", "Stalled=True/URLInvalid")],
    ),
]
STATUSES = {
    (names.partition(":")[0], kind): statuses for names, *statuses in CASES for kind in names.split()[1:]
}


async def health(group, kind, variables=None, **fields):
    obj = {"metadata": {"generation": 2, "namespace": "ns"}, "spec": ROUTE_SPEC, **fields}
    return await HealthRules((), variables).assess(ObjectKey(group, kind, "ns", "x"), obj)


@pytest.mark.parametrize(("group", "kind"), built_in())
async def test_a_built_in_rule_tells_healthy_from_progressing_and_failed(group, kind):
    healthy, progressing, failed = STATUSES[group, kind]
    for state, statuses in {"Healthy": healthy, "Progressing": [{}, *progressing], "Failed": failed}.items():
        for status in statuses:
            found = await health(group, kind, status=status)
            assert found.state == state, status
            assert "cannot be evaluated" not in found.message
    assert (await health(group, kind))[:2] == ("Progressing", "it has no status yet")


@pytest.mark.parametrize("wanted", ["v3.32.1", "3.32.1"])
async def test_calico_is_not_healthy_until_it_reports_the_version_that_the_set_expects(wanted):
    async def reporting(version):
        status = calico("Ready=True", version=version)
        return await health("operator.tigera.io", "Installation", {"CALICO_VERSION": wanted}, status=status)

    before = await reporting("v3.31.7")
    assert before.state == "Progressing"
    assert "calicoVersion: v3.31.7" in before.message
    assert (await reporting("v3.32.1")).state == "Healthy"


async def test_an_object_that_no_controller_will_report_on_is_healthy():
    assert (await health("gateway.networking.k8s.io", "HTTPRoute", spec={})).state == "Healthy"
    assert (
        await health("source.toolkit.fluxcd.io", "HelmRepository", spec={"type": "oci"})
    ).state == "Healthy"


def test_every_built_in_rule_is_valid_as_a_sets_own_and_is_in_the_manual():
    validate(built_in().values())
    assert built_in().keys() == STATUSES.keys()
    page = (ROOT / "docs/concepts/health.md").read_text()
    assert [kind for _, kind in built_in() if f"`{kind}`" not in page] == []
