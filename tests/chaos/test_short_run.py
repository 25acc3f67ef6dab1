"""`hack/chaos`, briefly."""

from hack.fault_injection import faults, mistakes
from hack.fault_injection.rig import Rig
from hack.fault_injection.run import Run
from reconciler.sandbox.local import Sandbox


def test_one_fault_and_one_mistake_of_every_kind_loses_nothing(shared, tmp_path):
    assert shared.sandbox  # It skips the test where there are no servers.
    with Sandbox(tmp_path) as sandbox:
        rig = Rig(sandbox, 2)
        try:
            result = Run(rig, 1, print).go(29, batch=29, of_operators=len(mistakes.KINDS))
        finally:
            rig.close()
    assert result.violations == []
    assert result.injected.keys() == faults.KINDS.keys() | mistakes.KINDS.keys()
    assert result.writes["hook creates"] > 4 and result.writes["object deletes"], "The audit saw nothing"
