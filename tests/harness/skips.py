"""A pytest plugin that keeps tests from being passed over in silence.

Under ADDONSET_TEST_NO_SKIP=1 every skip is a failure, whatever raised it. Tests that a run cannot hold are
deselected instead, by a marker, so that whoever leaves them out has to say so.
"""

import os

import pytest

from tests.harness.releases import TAKES_NEW_CALICO


def pytest_configure(config):
    config.addinivalue_line("markers", "addons: uses the `addons` fixture, and so needs ../shared/addons")
    config.addinivalue_line("markers", "new_calico: left out on a Kubernetes too old for Calico v3.32")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "addons" in item.fixturenames:
            item.add_marker("addons")
    if not TAKES_NEW_CALICO:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("new_calico")])
        items[:] = [item for item in items if not item.get_closest_marker("new_calico")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("ADDONSET_TEST_NO_SKIP") == "1":
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]} (ADDONSET_TEST_NO_SKIP=1 forbids skipping)"
    return report
