import re

from tests.harness.guides import commands_of, run_script


def test_the_commands_of_the_quick_start_upgrade_three_clusters(tmp_path):
    # The tests run in the environment that its first line makes. The trap is a user who cleans up.
    script = commands_of("tutorials/quick-start.md").replace("source hack/setup.sh\n", "")
    trap = "trap 'kill $controller; addonset sandbox down --dir \"$work/sandbox\"' ERR\n"

    output = run_script(trap + script, TMPDIR=tmp_path)

    assert "3 clusters (cluster-1, cluster-2, cluster-3): 1 change" in output
    assert output.count("is ready on 3 clusters of 3") == 2
    assert re.search(r"hello +1/1 .* busybox:1\.37", output)


def test_the_commands_of_the_cni_guide_upgrade_by_stages_and_go_back(fleet, tmp_path):
    clusters = [fleet.cluster(labels={"fleet": "sandbox", "ring": ring}) for ring in ("canary", "stable")]
    fleet.controller.ensure()
    try:
        output = run_script(
            commands_of("tutorials/cni-upgrade.md"), KUBECONFIG=fleet.management.kubeconfig, TMPDIR=tmp_path
        )
        images = [
            c.get("DaemonSet", "agent", "default")["spec"]["template"]["spec"]["containers"][0]["image"]
            for c in clusters
        ]
    finally:
        for cluster in clusters:
            cluster.delete("DaemonSet", "agent", "default", missing_ok=True)

    assert "agent:1.0 → registry.example/agent:1.1" in output
    assert output.count("is ready on 2 clusters of 2") == 3
    assert images == ["registry.example/agent:1.0"] * 2
