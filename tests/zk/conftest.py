"""Fixtures for each field, curve and group."""

import pytest

import metalcore as mc
from metalcore import zk
from zk.oracle import reference_for

CURVES = [zk.bn254, zk.bls12_381]
FIELDS = [*(field for curve in CURVES for field in (curve.Fr, curve.Fq)), zk.goldilocks]
GROUPS = [group for curve in CURVES for group in (curve.g1, curve.g2)]
CASES = {"field": FIELDS, "curve": CURVES, "group": GROUPS}


def pytest_generate_tests(metafunc):
    for name, cases in CASES.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, cases, ids=lambda case: case.name)


@pytest.fixture(autouse=True)
def _on_the_device(request):
    if "device" in request.fixturenames:
        mc.set_default_device(request.getfixturevalue("device"))
    yield
    mc.set_default_device(None)


@pytest.fixture
def owner(group):
    """The curve of `group`."""
    return next(curve for curve in CURVES if group in (curve.g1, curve.g2))


@pytest.fixture
def reference(owner, group):
    return reference_for(owner, group.degree)
