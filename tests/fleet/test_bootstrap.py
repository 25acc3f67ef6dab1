import json

from tests.harness import capi, eventually
from tests.harness.guides import commands_of, run_script
from tests.harness.hooks import created


def test_the_sample_brings_a_cni_and_then_a_csi_to_a_cluster_that_is_still_being_made(fleet):
    capi.install(fleet)
    cluster = fleet.fresh_cluster("edge-1", register=False, start=False, node=False)
    run_script(commands_of("guides/cluster-api.md"), KUBECONFIG=fleet.management.kubeconfig)
    for name in ("cni", "csi"):
        eventually(lambda name=name: fleet.status(name)["clusters"]["skipped"] == 1)

    capi.add_kubeconfig(fleet, cluster)
    fleet.reason("cni", "Unreachable", cluster)

    cluster.start()
    # Far less than a backoff that had grown while the server was away.
    agent = eventually(lambda: cluster.get("DaemonSet", "example-cni", "kube-system"), timeout=30)
    network = json.loads(cluster.get("ConfigMap", "example-cni", "kube-system")["data"]["network.json"])
    assert network == {"name": "edge-1", "podCIDR": "10.42.0.0/16"}
    assert '"${NODE}"' in agent["spec"]["template"]["spec"]["containers"][0]["command"][2]
    fleet.ready("cni")
    fleet.reason("csi", "Progressing", cluster, containing="no nodes available")

    cluster.add_node()
    fleet.ready("csi")
    assert created(cluster, 0) == ["example-cni", "example-cni", "csi.example.com", "example-csi", "example"]
