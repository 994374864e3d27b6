"""An exported ResNet-50, with seeded weights, run from C++ beside the same function in Python.

Each run is waited for. The forms take turns, and each has its best median.
The first answer is timed from the start of `main`, in a new process, with the
kernel cache and the file warm.
"""

import math
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import metalcore as mc
from bench import Result, from_tests, optional, seconds
from metalcore.compiler import background

SLOW = True
_CALLS_UNTIL_HOT = 50
_ROUNDS = 3


def measure(device: mc.Device) -> Iterator[Result]:
    torch, transformers = optional("torch"), optional("transformers")
    if torch is None or transformers is None:
        print("  skipped: it needs torch and transformers")
        return
    from metalcore.integrations.torch import convert

    native, gpu = from_tests("exporting.native"), "gpu" in device.features
    torch.manual_seed(0)
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
    pixels = torch.randn(1, 3, 224, 224)
    with torch.no_grad():
        expected = model.eval()(pixels).logits.numpy()
    if gpu:
        model, pixels = model.half(), pixels.half()
    converted = convert(model, pixels, device=device)
    x = mc.asarray(pixels.numpy(), device=device)

    def logits(x: mc.Array) -> mc.Array:
        result: mc.Array = converted(x).logits
        return result

    def check(found: np.ndarray) -> None:
        tolerance = (2e-2 if gpu else 1e-4) * np.abs(expected).max()
        np.testing.assert_allclose(found, expected, atol=tolerance)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet.mcx")
        mc.export(logits, path, x)
        runner, repeats = native.built(native.HERE / "run.cpp", folder), 200 if gpu else 9
        forms: dict[str, Callable[[mc.Array], mc.Array]] = {
            "jit": mc.jit(logits, pure=True),
            "load_program": mc.load_program(path, device),
        }
        for form in forms.values():
            for _ in range(_CALLS_UNTIL_HOT):
                result = form(x)
            check(result.read())
        background.wait()
        like, runs, times = result.read(), [], dict.fromkeys(forms, math.inf)

        def from_cpp() -> None:
            runs.append(native.run(runner, device, path, [x.read()], like, repeats))

        for _ in range(_ROUNDS):
            seconds(from_cpp, repeats=1)
            for name, form in 2 * list(forms.items()):
                time = seconds(partial(form, x), device.synchronize, repeats=repeats)
                times[name] = min(times[name], time)
    check(runs[-1].output)
    later = min(run.later for run in runs)
    first = statistics.median(run.first_answer for run in runs[1:])
    for name, time in times.items():
        yield Result(
            f"ResNet-50 from C++, beside {name}", 1e3 * later, "ms", name, 1e3 * time, at_most=1
        )
    yield Result("ResNet-50: load and first answer", first, "s", at_most=0.5)
    yield Result("ResNet-50: allocations in later runs", runs[-1].allocations, "", at_most=0)
