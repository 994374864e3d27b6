"""The `device` fixture, which runs a test on every driver present."""

import os
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings

import metalcore as mc
from corpus.download import llama_cpp, mlx  # noqa: F401 (fixtures)

pytest_plugins = ["metal_simulator.pytest_hooks", "strict_msl"]

DEVICES = ("cpu", "sanitizer", "metal", "cuda")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--devices",
        default=",".join(DEVICES),
        help="the devices that the device fixture tries (default: %(default)s)",
    )
    parser.addoption("--exhaustive", action="store_true", help="also run the slow sweeps")


def pytest_configure(config):
    config.addinivalue_line("markers", "devices(*names): run on these devices only")
    config.addinivalue_line("markers", "not_on(*names): run on every device but these")
    config.addinivalue_line("markers", "unposed: of what the Apple pose withholds")
    config.addinivalue_line("markers", "exhaustive: a slow sweep, run only with --exhaustive")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        device = item.callspec.params.get("device", "") if hasattr(item, "callspec") else ""
        slow = item.get_closest_marker("exhaustive") and not config.getoption("--exhaustive")
        return isinstance(device, str) and not slow  # With no device left, pytest puts a sentinel.

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.fixture(scope="session")
def exhaustive(pytestconfig):
    return pytestconfig.getoption("--exhaustive")


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    names = metafunc.config.getoption("--devices").split(",")
    for marker in metafunc.definition.iter_markers("devices"):
        names = [name for name in names if name in marker.args]
    for marker in metafunc.definition.iter_markers("not_on"):
        names = [name for name in names if name not in marker.args]
    metafunc.parametrize("device", names, indirect=True, scope="session")


@pytest.fixture(scope="session")
def device(request):
    if request.param == "sanitizer":
        return mc.device("cpu", sanitize=True)
    try:
        return mc.device(request.param)
    except mc.Error as absent:
        simulated = request.param == "metal" and sys.platform != "darwin"
        pytest.skip(request.config.why_no_simulator if simulated else str(absent))


@pytest.fixture(autouse=True)
def _device_errors_fail_their_own_test(request):
    device = request.getfixturevalue("device") if "device" in request.fixturenames else None
    yield
    if device is not None:
        device.synchronize()


@pytest.fixture(autouse=True)
def _some_tests_need_a_plain_device(request, monkeypatch):
    if not request.node.get_closest_marker("unposed"):
        return
    monkeypatch.delenv("METALCORE_POSE", raising=False)
    if (
        "device" in request.fixturenames
        and "apple_pose" in request.getfixturevalue("device").features
    ):
        pytest.skip("the Apple pose withholds this")


@pytest.fixture
def run_python():
    """Runs a script in a new interpreter, with `mc` and `np` imported."""

    def run(script, *, check=True, timeout=120, **environment):
        result = subprocess.run(
            [
                sys.executable,
                "-c",
                "import numpy as np, metalcore as mc\n" + textwrap.dedent(script),
            ],
            env=os.environ | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    return run
