from reconciler.manifests.paths import compile_jq
from reconciler.sync.fields.diff import differences, other_managers, summary
from reconciler.sync.fields.paths import ABSENT, as_jq, dotted


def obj(spec, **metadata):
    return {"metadata": {"name": "web", **metadata}, "spec": spec}


def lines(old, new):
    return [(dotted(d.path), d.old, d.new) for d in differences(old, new)]


def test_status_and_the_servers_bookkeeping_are_no_difference():
    old = obj({"a": 1}, resourceVersion="1", generation=1) | {"status": {"ready": 0}}
    assert lines(old, obj({"a": 1}, resourceVersion="2", generation=2, annotations={})) == []


def test_list_items_are_compared_by_key_and_a_new_one_is_one_difference():
    old = obj({"containers": [{"name": "a", "image": "1"}]})
    new = obj({"containers": [{"name": "b", "image": "1"}, {"name": "a", "image": "2"}]})
    assert lines(old, new) == [
        ("spec.containers[name=a].image", "1", "2"),
        ("spec.containers[name=b]", ABSENT, {"name": "b", "image": "1"}),
    ]


def test_a_change_of_order_alone_is_a_difference():
    a, b = {"name": "a"}, {"name": "b"}
    assert lines(obj({"env": [a, b]}), obj({"env": [b, a]})) == [
        ("spec.env", ["name=a", "name=b"], ["name=b", "name=a"])
    ]


def test_one_port_number_under_two_protocols_is_two_items():
    old = obj({"ports": [{"port": 53, "to": 1}, {"port": 53, "protocol": "UDP", "to": 1}]})
    new = obj({"ports": [{"port": 53, "to": 1}, {"port": 53, "protocol": "UDP", "to": 2}]})
    assert lines(old, new) == [("spec.ports[port=53,protocol=UDP].to", 1, 2)]


def test_a_summary_names_fields_and_never_values():
    said = summary(differences(obj({"password": "hunter2"}), obj({"password": "swordfish"})))
    assert said == "spec.password"


def test_the_expression_offered_for_a_difference_selects_that_field():
    def with_note(note):
        return obj({"items": [{"name": "x"}, {"name": 'a"b', "notes": {"a.example/b": note}}]})

    (found,) = differences(with_note("1"), with_note("2"))
    paths = compile_jq(as_jq(found.path)).paths(with_note("1"))
    assert list(paths) == [("spec", "items", 1, "notes", "a.example/b")]


def test_whoever_owns_a_field_or_the_atomic_value_around_it_is_named():
    owners = {"addonset": {"f:a": {}}, "scaler": {"f:a": {}}, "lister": {"f:b": {}}}
    live = obj({}, managedFields=[{"manager": m, "fieldsV1": {"f:spec": f}} for m, f in owners.items()])
    assert other_managers(live, ("spec", "a"), "addonset") == ["scaler"]
    assert other_managers(live, ("spec", "b", 0, "x"), "addonset") == ["lister"]
    assert other_managers(live, ("spec", "c"), "addonset") == []
