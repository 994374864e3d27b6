"""The simulator bites: each fault planted in the driver makes a scenario fail."""

import pytest

from metal_simulator.build import DRIVER, build

pytestmark = pytest.mark.usefixtures("simulator")

WRONG_RESULT = "Arrays are not equal"
# The file, its text, the faulty text, and what must be reported.
MUTATIONS = {
    "no barrier": (
        "encoder",
        "compute_->memoryBarrier(MTL::BarrierScopeBuffers);",
        "",
        WRONG_RESULT,
    ),
    "no wait for the fence": ("encoder", "pass->waitForFence(", "void(", WRONG_RESULT),
    "no update of the fence": ("encoder", "pass->updateFence(", "void(", "a fence never updated"),
    "no new blit pass": (
        "encoder",
        "blit_ && !barrier",
        "blit_ && (barrier || true)",
        WRONG_RESULT,
    ),
    "no endEncoding": ("encoder", "pass->endEncoding();", "", "open encoder"),
    "unaligned blit": ("encoder", "kBlitAlignment = 4", "kBlitAlignment = 1", "multiples of 4"),
    "no release": (
        "allocation",
        "Allocation::~Allocation() {",
        "Allocation::~Allocation() { if (!resident_) buffer_.release();",
        "leaked at exit",
    ),
    "a release too many": (
        "pipeline",
        "info.name = name;",
        "info.name = name; descriptor->release();",
        "over-released",
    ),
    "no pool on entry": (
        "device",
        "const AutoreleasePool pool;\n  return queue().allocator().allocate(bytes",
        "return queue().allocator().allocate(bytes",
        "no autorelease pool",
    ),
    "no pool in the handler": (
        "submission",
        "noexcept {\n    const AutoreleasePool pool;",
        "noexcept {",
        "no autorelease pool",
    ),
    "a selector too new": ("library", "if (capabilities.math_modes)", "if (true)", "no selector"),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_fault_in_the_driver_is_caught(run_on_metal, name):
    file, right, wrong, report = MUTATIONS[name]
    path = DRIVER / f"{file}.cpp"
    source = path.read_text(encoding="utf-8")
    assert source.count(right) == 1
    result = run_on_metal(
        "scenarios.hazards(device)",
        pose="m1",
        concurrent=True,
        check=False,
        METALCORE_DRIVER_PLUGIN=build({path: source.replace(right, wrong)}),
    )
    assert result.returncode != 0
    assert report in result.stderr
