import sys

import pytest

from tests.harness.programs import ROOT, run

SKIPS = {
    "in a fixture": "@pytest.fixture\ndef tool(): pytest.skip('no tool')\ndef test_it(tool): pass",
    "by a marker": "@pytest.mark.skipif(True, reason='no tool')\ndef test_it(): pass",
    "of a module": "pytest.skip('no tool', allow_module_level=True)",
}


def run_pytest(folder, text, *arguments, no_skip):
    (folder / "test_it.py").write_text(f"import pytest\n{text}\ndef test_other(): pass\n")
    env = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "ADDONSET_TEST_NO_SKIP": no_skip}
    command = [sys.executable, "-m", "pytest", "-p", "tests.harness.skips", *arguments]
    return run(command, env=env, cwd=folder, check=False)


@pytest.mark.parametrize("how", SKIPS)
def test_any_skip_fails_a_run_that_forbids_skipping(tmp_path, how):
    done = run_pytest(tmp_path, SKIPS[how], no_skip="1")
    assert done.returncode != 0
    assert "no tool (ADDONSET_TEST_NO_SKIP=1 forbids skipping)" in done.stdout


def test_a_skip_is_allowed_otherwise(tmp_path):
    assert "1 passed, 1 skipped" in run_pytest(tmp_path, SKIPS["in a fixture"], no_skip="").stdout


def test_the_tests_of_published_addons_can_be_left_out_by_their_marker(tmp_path):
    text = SKIPS["in a fixture"].replace("tool", "addons")
    assert "1 passed, 1 deselected" in run_pytest(tmp_path, text, "-m", "not addons", no_skip="1").stdout
