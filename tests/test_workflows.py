from tests.harness.programs import ROOT, run

WORKFLOWS = ROOT / ".github/workflows"


def test_actionlint_finds_nothing_in_the_workflows(program):
    workflows = sorted(WORKFLOWS.iterdir())
    assert len(workflows) == 3
    done = run([program("actionlint"), *workflows], check=False)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_actionlint_finds_a_fault_that_is_put_in_a_workflow(program):
    broken = (WORKFLOWS / "test.yaml").read_text().replace("matrix.python", "matrix.absent")
    done = run([program("actionlint"), "-"], input=broken, check=False)
    assert done.returncode == 1 and 'property "absent" is not defined' in done.stdout
