"""A `metal_device` fixture for your own tests. pytest finds it wherever metalcore is installed."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

import metalcore as mc

if TYPE_CHECKING:
    from metalcore import Device


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("metalcore")
    group.addoption(
        "--metal-device",
        action="append",
        default=[],
        metavar="SPEC",
        help="a device for the metal_device fixture, or 'all'; may be repeated",
    )
    group.addoption(
        "--metal-sanitize",
        action="store_true",
        help="run metal_device tests on the CPU device that checks bounds, races and barriers",
    )


def _chosen(config: pytest.Config) -> dict[str, Device]:
    chosen = {}
    for spec in config.getoption("--metal-device"):
        if spec == "all":
            chosen.update({f"{d.driver}:{d.index}": d for d in mc.devices()})
        else:
            chosen[spec] = mc.device(spec)
    if config.getoption("--metal-sanitize"):
        chosen["sanitize"] = mc.device("cpu", sanitize=True)
    return chosen


def pytest_configure(config: pytest.Config) -> None:
    try:
        _chosen(config)
    except (mc.Error, ValueError) as error:
        raise pytest.UsageError(f"--metal-device: {error}") from None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "metal_device" in metafunc.fixturenames and len(chosen := _chosen(metafunc.config)) > 1:
        metafunc.parametrize(
            "metal_device", chosen.values(), ids=list(chosen), indirect=True, scope="session"
        )


@pytest.fixture(scope="session")
def metal_device(request: pytest.FixtureRequest) -> Device:
    """The device that the command line chose, else the default one."""
    device: Device | None = getattr(request, "param", None)
    return device or next(iter(_chosen(request.config).values()), None) or mc.device()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """Fails the test whose kernel failed, even if it never waited for the result."""
    device = getattr(item, "funcargs", {}).get("metal_device")
    try:
        return (yield)
    finally:
        if isinstance(device, mc.Device):
            device.synchronize()
