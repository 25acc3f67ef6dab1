"""Secrets that Helm installs and keeps are installed and kept."""

import pytest

from tests.harness import configmap, eventually, to_yaml
from tests.harness.charts import helm_chart

GUARDS = {
    "installed once": ".Release.IsInstall",
    "looked up": 'not (lookup "v1" "Secret" .Release.Namespace "key")',
}
KEY = """
apiVersion: v1
kind: Secret
metadata: {name: key, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
stringData: {key: {{ randAlphaNum 16 | quote }}}
"""


@pytest.mark.parametrize("guard", GUARDS)
def test_the_secret_of_a_hook_that_is_no_longer_rendered_is_not_pruned(fleet, cluster, charts, guard):
    secret = "{{- if " + GUARDS[guard] + " }}" + KEY + "{{- end }}"
    named = to_yaml(configmap("settings-{{ .Values.level }}"))
    charts.publish({"templates/key.yaml": secret, "templates/settings.yaml": named})
    fleet.addonset("demo", resources=[helm_chart(charts, values={"level": "a"})], prune=True, pruneDelay="0s")
    fleet.ready("demo")
    key = cluster.get("Secret", "key")
    fleet.edit("demo", resources=[helm_chart(charts, values={"level": "b"})])
    eventually(lambda: not cluster.get("ConfigMap", "settings-a"))
    fleet.ready("demo")
    assert cluster.get("Secret", "key") == key


def test_token_secrets_are_created_after_their_service_accounts(fleet, cluster):
    objects = []
    for name in (f"robot-{number}" for number in range(10)):
        metadata = {"name": name, "annotations": {"kubernetes.io/service-account.name": name}}
        objects.append(
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": metadata,
                "type": "kubernetes.io/service-account-token",
            }
        )
        objects.append({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    mark = cluster.audit.mark()
    fleet.configmap("robots", *objects)
    fleet.addonset("robots")
    fleet.ready("robots")
    written = [write.resource for write in cluster.audit.writes_since(mark) if not write.ledger]
    assert written == ["serviceaccounts"] * 10 + ["secrets"] * 10
    assert len(cluster.list("Secret")) == 10
