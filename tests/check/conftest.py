import pytest


@pytest.fixture(autouse=True)
def _needs_libclang():
    pytest.importorskip("clang.cindex", reason="the check needs libclang")
