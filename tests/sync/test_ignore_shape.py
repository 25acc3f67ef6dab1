"""What is sent for a value that the server replaces as a whole."""

import pytest

from reconciler.api.spec import IgnoreRule
from reconciler.sync.fields.ignore import apply_ignore_rules

EVERY_TAINT = {"operator": "Exists"}


def claim(name, size):
    return {"metadata": {"name": name}, "size": size}


CASES = {
    "an injected argument keeps its place": (
        '.spec.items[] | select(startswith("--v"))',
        ["a", "b", "c"], ["a", "--v=2", "b"], ["a", "--v=2", "b", "c"],
    ),
    "an ignored argument follows its neighbours": (
        '.spec.items[] | select(startswith("--v"))',
        ["new", "a", "--v=1"], ["a", "--v=2"], ["new", "a", "--v=2"],
    ),
    "an ignored position beyond the manifest's list stays": (
        "/spec/items/2", ["x", "b"], ["a", "b", "c"], ["x", "b", "c"],
    ),
    "a missing position is not given to the next item": (
        "/spec/items/1", ["a", "b", "c"], ["a"], ["a", "b", "c"],
    ),
    "an injected item without a key takes no other's place": (
        '.spec.items[] | select(.verbs == ["use"])',
        [{"verbs": ["get"]}, {"verbs": ["list"]}],
        [{"verbs": ["get"]}, {"verbs": ["use"]}],
        [{"verbs": ["get"]}, {"verbs": ["list"]}, {"verbs": ["use"]}],
    ),
    "one item without the key leaves the others theirs": (
        ".spec.items[].seconds",
        [{"key": "a", "seconds": 1}, EVERY_TAINT],
        [EVERY_TAINT, {"key": "a", "seconds": 9}],
        [{"key": "a", "seconds": 9}, EVERY_TAINT],
    ),
    "an ignored field is no key": (
        ".spec.items[].host", [{"host": "a", "to": 2}], [{"host": "b", "to": 1}], [{"host": "b", "to": 2}],
    ),
    "nor is one that a pointer names": (
        "/spec/items/0/host", [{"host": "a", "to": 2}], [{"host": "b", "to": 1}], [{"host": "b", "to": 2}],
    ),
    "a wholly ignored item may change its key": (
        "/spec/items/0", [{"host": "a"}, {"host": "z"}], [{"host": "b"}], [{"host": "b"}, {"host": "z"}],
    ),
    "claim templates go by name": (
        ".spec.items[].size",
        [claim("logs", 1), claim("data", 1)], [claim("data", 9), claim("logs", 2)],
        [claim("logs", 2), claim("data", 9)],
    ),
    "a pointer means the manifest's item, wherever it is live": (
        "/spec/items/0/image",
        [{"name": "a", "image": "1"}, {"name": "b", "image": "1"}],
        [{"name": "b", "image": "2"}, {"name": "a", "image": "3"}],
        [{"name": "a", "image": "3"}, {"name": "b", "image": "1"}],
    ),
}  # fmt: skip


def gadget(items, **metadata):
    head = {"apiVersion": "example.com/v1", "kind": "Gadget"}
    return head | {"metadata": {"name": "g", **metadata}, "spec": {"items": items}}


def shaped(path, wanted, live):
    ours = {"manager": "addonset", "operation": "Apply", "fieldsV1": {"f:spec": {"f:items": {}}}}
    rule = IgnoreRule.model_validate({"jsonPointers" if path[0] == "/" else "jqPathExpressions": [path]})
    return apply_ignore_rules(wanted, gadget(live, managedFields=[ours]), [rule], "addonset")


@pytest.mark.parametrize("case", CASES)
def test_an_atomic_list_is_sent_with_its_ignored_live_values_and_a_second_write_changes_nothing(case):
    path, wanted, live, expected = CASES[case]
    assert shaped(path, gadget(wanted), live)["spec"]["items"] == expected
    assert shaped(path, gadget(wanted), expected)["spec"]["items"] == expected


@pytest.mark.parametrize("path", [".", "/metadata", "/metadata/labels", ".kind"])
def test_no_rule_takes_away_an_objects_identity_or_its_owner_label(path):
    body = shaped(path, gadget([1], labels={"addonset.dev/set": "abc"}), [2])
    assert (body["kind"], body["metadata"]) == (
        "Gadget",
        {"name": "g", "labels": {"addonset.dev/set": "abc"}},
    )
