"""What a release has offered is still offered. `snapshot.py` has the rule.

After adding to the surface, pin the addition:

    ADDONSET_EXTEND_SURFACE=1 hack/test tests/compatibility -k surface
"""

import pytest

from tests.compatibility import declared, snapshot


def test_the_crds_keep_their_fields_values_and_defaults():
    snapshot.check("crds", declared.crds())


def test_the_commands_keep_their_flags_arguments_and_defaults():
    snapshot.check("commands", declared.commands())


def test_reasons_annotations_and_labels_keep_their_names():
    snapshot.check("names", declared.names())


def test_the_public_modules_keep_their_functions_classes_and_arguments():
    snapshot.check("python", declared.python(snapshot.read("python")))


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        (lambda a, b=1, *, c=2: 0, None),
        (lambda a=0, b=1, c=2, d=3, **more: 0, None),
        (lambda a, b=1: 0, "f has lost: takes c"),
        (lambda a, b=1, *, c=2, d: 0, "f now requires d"),
        (lambda a, b, *, c=2: 0, "f now requires b"),
        (lambda a, d=0, b=1, *, c=2: 0, "f has lost: argument 2 is b"),
        (lambda a, /, b=1, *, c=2: 0, "f has lost: takes a"),
    ],
)
def test_a_signature_may_change_only_so_that_every_old_call_still_works(changed, complaint):
    pinned = {"f": declared.call_traits(lambda a, b=1, *, c=2: 0)}
    found = snapshot.breaks(pinned, {"f": declared.call_traits(changed), "g": {"requires x"}})
    assert complaint in found if complaint else found == []


def test_extending_a_snapshot_adds_to_it_and_never_accepts_a_removal(monkeypatch, tmp_path):
    monkeypatch.setattr(snapshot, "FOLDER", tmp_path)
    monkeypatch.setenv(snapshot.EXTEND, "1")
    snapshot.check("demo", {"old": {"takes a"}})
    snapshot.check("demo", {"old": {"takes a"}, "new": set()})
    with pytest.raises(AssertionError, match="old is gone"):
        snapshot.check("demo", {"new": set()})
    assert snapshot.read("demo") == {"old": {"takes a"}, "new": set()}
