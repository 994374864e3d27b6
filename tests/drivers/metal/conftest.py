import textwrap
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[2]


@pytest.fixture
def run_on_metal(run_python):
    """Runs a script in a new interpreter, with `device`, `scenarios` and `simulator` defined."""
    prologue = (
        f"import sys; sys.path.insert(0, {str(TESTS)!r})\n"
        "import metal_simulator as simulator\n"
        "from drivers.metal import scenarios\n"
        "device = mc.device('metal')\n"
    )

    def run(script, *, pose="recent", concurrent=False, **options):
        return run_python(
            prologue + textwrap.dedent(script),
            METALCORE_SIMULATOR_POSE=pose,
            METALCORE_METAL_CONCURRENT=int(concurrent),
            **options,
        )

    return run
