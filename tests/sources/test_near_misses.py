"""Text that was probably meant as a variable stays text, and gets a warning."""

import pytest

from reconciler.api.resources import Chart
from reconciler.sources.render import Renderer
from reconciler.sources.revision import CHART_ARCHIVE, Revision, Shape, Source, SourceInfo, values_file
from tests.harness import configmap, secret, to_yaml

VARIABLES = [{"name": name, "value": "v"} for name in ("POD_CIDR", "ZONE", "home")]


def warnings(*objects, variables=VARIABLES, kind="ConfigMap", **shape):
    source = Source(SourceInfo(kind=kind, name="web", hash="h"), {"a.yaml": to_yaml(*objects).encode()})
    return Renderer(Revision(Shape(variables=variables, **shape), (source,))).warnings


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        *(
            (f"${{{name}}}", "Did you mean ${POD_CIDR}?")
            for name in ("PODCIDR", "pod_cidr", "POD-CIDR", " POD_CIDR ", "POD_CDIR", "POD_CIDRS", "POD_CDR")
        ),
        ("${Zone}", "Did you mean ${ZONE}?"),
        ("${CLUSTERNAME}", "Did you mean ${CLUSTER_NAME}?"),
        *(
            (f"${{POD_CIDR{rest}}}", "Write ${POD_CIDR}")
            for rest in (":=x", ":-x", "=x", "/a/b", ":0:2", "%/*")
        ),
        ("POD_CIDR=${POD_CIDR:=x}", "${POD_CIDR:=…} stays text"),
    ],
)
def test_a_reference_that_is_close_to_a_variable_is_reported(text, advice):
    [warning] = warnings(configmap("a", {"one": f"{text} {text}"}))
    assert warning.startswith("ConfigMap web, key a.yaml, line 1: ") and advice in warning


@pytest.mark.parametrize(
    "text",
    [
        "${HOME} ${PATH:-/bin} ${1} ${#list[@]} ${NONE} ${POD_NAME} ${POD_CIDR6} ${POD_CIDR_V6:-x} ${}",
        "${POD_CIDR} $${POD_CIDR} $${PODCIDR} $POD_CIDR $(POD_CIDR) ${CLUSTER_NAME}",
        "pod_cidr=$(cat /cidr)\necho ${pod_cidr}",
    ],
)
def test_a_scripts_own_variables_and_right_references_are_not(text):
    assert warnings(configmap("a", {"script": text})) == ()


def test_the_clusters_name_needs_variables_unless_the_container_defines_it():
    def pod(value):
        container = {
            "args": ["echo ${CLUSTER_NAME} ${HOME}"],
            "env": [{"name": "CLUSTER_NAME", "value": value}],
        }
        return configmap("a") | {"kind": "Pod", "spec": {"containers": [container]}}

    assert warnings(pod("east"), variables=None) == ()
    [warning] = warnings(pod("${CLUSTER_NAME}"), variables=None)
    assert "${CLUSTER_NAME} stays text" in warning and "variables: []" in warning
    assert warnings(pod("${CLUSTER_NAME}"), variables=[]) == ()


def test_nothing_is_quoted_from_a_secret():
    data = {"a": "${PODCIDR} ${POD_CIDR:=s3cr3t}"}
    for found in (warnings(secret("a", data)), warnings(configmap("a", data), kind="Secret")):
        assert len(found) == 2 and not any("PODCIDR" in text or "s3cr3t" in text for text in found)


def test_patches_and_every_place_of_a_charts_values_are_searched():
    patch = {"target": {"name": "a"}, "patch": "data: {a: '${PODCIDR}'} # ${Zone}"}
    [warning] = warnings(configmap("a"), patches=[patch])
    assert warning.startswith("spec.patches[0]: ${PODCIDR} stays text")

    chart = Chart(
        url="oci://registry.example/db",
        values={"a": ["{{ index .Cluster.spec.blocks 0 }}"]},
        values_from=[{"kind": "ConfigMap", "name": name} for name in ("fine", "sealed", "typo")],
        overrides=[{"when": {"clusterSelector": {}}, "values": {"a": "{{- $.ControlPlane.spec.version }}"}}],
    )
    texts = (
        b"a: '{{ .Values.Cluster }} {{ .Release.Name }} {{ .ClusterName }}' # {{ .Cluster }}",
        b"{a: 'ENC[x]', sops: {mac: 'ENC[x]'}}",
        b"a: ${PODCIDR}",
    )
    files = {CHART_ARCHIVE: b""} | {values_file(index): text for index, text in enumerate(texts)}
    source = Source(SourceInfo(kind="HelmChart", name="db", hash="h", chart=chart), files)
    found = Renderer(Revision(Shape(variables=VARIABLES), (source,))).warnings
    assert [" ".join(text.split(": ")[:1] + text.split(": ")[1].split()[:3]) for text in found] == [
        "HelmChart db, values a template such",
        "HelmChart db, overrides[0].values a template such",
        "HelmChart db, valuesFrom ConfigMap sealed this is encrypted",
        "HelmChart db, valuesFrom ConfigMap typo ${PODCIDR} stays text,",
    ]


def test_the_text_is_shipped_and_status_and_plan_warn(fleet, cluster):
    data = {"cidr": "${PODCIDR}", "script": "cd ${HOME}"}
    fleet.configmap("web", configmap("texts", data))
    fleet.addonset("web", variables=VARIABLES)
    fleet.ready("web")
    assert cluster.get("ConfigMap", "texts")["data"] == data
    [warning] = fleet.status("web")["warnings"]
    assert "Did you mean ${POD_CIDR}?" in warning
    assert warning in " ".join(fleet.cli("plan", "web").stdout.split())
