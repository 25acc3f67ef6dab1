"""The fixtures of end-to-end tests. `tests/harness/__init__.py` shows how to use them."""

import signal

import pytest

from tests.harness import programs
from tests.harness.charts import ChartRepository
from tests.harness.fleet import Fleet
from tests.harness.shared import Shared

pytest_plugins = ["tests.harness.skips"]


def pytest_configure():
    """A shell's background job ignores SIGINT, and so would the commands that tests interrupt."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    shared = Shared(tmp_path_factory.mktemp("sandbox"))
    yield shared
    shared.close()


@pytest.fixture
def fleet(shared):
    fleet = Fleet(shared)
    fleet.controller.begin_test()
    yield fleet
    try:
        fleet.controller.end_test()
    finally:
        fleet.close()


@pytest.fixture
def cluster(request, shared):
    """A shared workload cluster with a fresh namespace. Beside `fleet`, it is that fleet's first cluster."""
    if "fleet" in request.fixturenames:
        yield request.getfixturevalue("fleet").cluster()
        return
    cluster = shared.handle(shared.workloads(1)[0], "cluster-1", shared.unique("work"))
    yield cluster
    cluster.delete_ledgers()


@pytest.fixture(scope="session")
def program():
    """`program("helm")` is the path of that program."""
    return programs.program


@pytest.fixture(scope="session")
def addons():
    path = programs.ROOT.parent / "shared" / "addons"
    if not path.is_dir():
        pytest.skip("the vendors' manifests are not in ../shared/addons")
    return path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    fleet = getattr(item, "funcargs", {}).get("fleet")
    if not isinstance(fleet, Fleet):
        return (yield)
    try:
        result = yield
        if fault := fleet.controller.fault():
            pytest.fail(fault, pytrace=False)
    except (Exception, pytest.fail.Exception):
        item.add_report_section(
            "call", "controller log", "\n".join(fleet.controller.logs().splitlines()[-80:])
        )
        item.add_report_section("call", "sets and bindings", fleet.describe())
        raise
    return result


@pytest.fixture
def charts(tmp_path):
    """An empty chart repository."""
    with ChartRepository(tmp_path / "repository") as repository:
        yield repository
