"""What the API server makes of healthCheckExprs and rollout.checks."""

import pytest

from reconciler.api.sets import AddonSet
from tests.harness import ApiError

SOURCE = {"url": "https://prometheus.example", "query": "up"}
RULE = {"apiVersion": "ceph.rook.io/v1", "kind": "CephCluster", "current": "true"}


@pytest.fixture(scope="module")
def vet(shared):
    management = shared.handle(shared.management, "management", shared.unique("schema"))

    def dry_run(spec):
        spec = {"clusterSelector": {"matchLabels": {"a": "b"}}, "strategy": "UpgradeOnChange", **spec}
        obj = {"apiVersion": "addonset.dev/v1", "kind": "AddonSet", "metadata": {"name": "web"}, "spec": spec}
        path = f"/apis/addonset.dev/v1/namespaces/{management.namespace}/addonsets"
        return management.request("POST", path, obj, params={"dryRun": "All", "fieldValidation": "Strict"})

    return dry_run


def checks(times=1, **fields):
    return {"rollout": {"checks": [{"name": "drops", "prometheus": SOURCE, **fields}] * times}}


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (checks(), "give min, max or both"),
        (checks(min=2, max=1.5), "min must not be above max"),
        (checks(max=1, interval="0s"), "longer than 0s"),
        (checks(max=1, failureLimit=-1), "failureLimit"),
        (checks(2, max=1), "Duplicate value"),
        (checks(max=1, prometheus=SOURCE | {"url": "http://prometheus.example"}), "insecure: true"),
        (checks(max=1, prometheus=SOURCE | {"url": "https://u:p@prometheus.example"}), "secretRef"),
        ({"healthCheckExprs": [RULE | {"current": ""}]}, "healthCheckExprs[0].current"),
        ({"healthCheckExprs": [RULE | {"apiVersion": "ceph.rook.io"}]}, "healthCheckExprs[0].apiVersion"),
    ],
)
def test_a_wrong_check_or_rule_is_refused_with_its_cause(vet, spec, said):
    with pytest.raises(ApiError) as refusal:
        vet(spec)
    assert said in refusal.value.message


def test_a_bound_of_zero_an_empty_expression_and_a_rule_for_a_group_are_accepted(vet):
    rules = [RULE | {"inProgress": ""}, {"apiVersion": "v1", "current": "true"}]
    stored = vet(
        checks(min=0, max=0.5, prometheus=SOURCE | {"secretRef": None}) | {"healthCheckExprs": rules}
    )
    spec = AddonSet.of(stored).spec
    (check,) = spec.rollout.checks
    assert (check.min, check.max, check.interval, check.failure_limit) == (0, 0.5, "30s", 0)
    assert [rule.group_kind for rule in spec.health_check_exprs] == [
        ("ceph.rook.io", "CephCluster"),
        ("", ""),
    ]
