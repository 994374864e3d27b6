"""Makes the simulator the `metal` device of a test run, and fails the run on what it reports."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

import metal_simulator

_REPORTS = pytest.StashKey[Path]()


def pytest_configure(config):
    config.why_no_simulator = ""
    if sys.platform == "darwin" or "metal" not in config.getoption("--devices").split(","):
        config.why_no_simulator = "the Metal simulator is not in use"
        return
    try:
        os.environ["METALCORE_DRIVER_PLUGIN"] = str(metal_simulator.plugin())
    except metal_simulator.Unavailable as absent:
        if os.environ.get("METALCORE_REQUIRE_SIMULATOR") == "1":
            raise pytest.UsageError(str(absent)) from None
        config.why_no_simulator = str(absent)
        return
    os.environ.setdefault("METALCORE_DEVICE", "cpu")  # Else the simulator would be the default.

    # Nobody reads an xdist worker's stderr or exit status, so it reports through a file.
    if hasattr(config, "workerinput"):
        metal_simulator.report_to(os.open(config.workerinput["reports"], os.O_WRONLY | os.O_APPEND))
    else:
        metal_simulator.report_to(os.dup(2))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    if _REPORTS not in node.config.stash:
        descriptor, name = tempfile.mkstemp(prefix="metal-simulator-")
        os.close(descriptor)
        node.config.stash[_REPORTS] = Path(name)
        node.config.add_cleanup(Path(name).unlink)
    node.workerinput["reports"] = str(node.config.stash[_REPORTS])


@pytest.hookimpl(trylast=True)  # After xdist has waited for its workers to exit.
def pytest_sessionfinish(session):
    path = session.config.stash.get(_REPORTS, None)
    if path and (reports := path.read_text()):
        print(f"\n{reports}", file=sys.stderr)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def simulator(pytestconfig):
    """The simulator's controls. Skips where there is none, as on a Mac."""
    if pytestconfig.why_no_simulator:
        pytest.skip(pytestconfig.why_no_simulator)
    return metal_simulator
