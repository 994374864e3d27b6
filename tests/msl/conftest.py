import contextlib

import numpy as np
import pytest

import metalcore as mc

PRELUDE = "#include <metal_stdlib>\nusing namespace metal;\n"
SCALARS = {
    "bool": "?",
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "long": "i8",
    "ulong": "u8",
    "half": "f2",
    "float": "f4",
}


@pytest.fixture
def build(device, request):
    """Builds a kernel. Where the test runs on the CPU, NVRTC compiles the kernel too."""
    devices = [device]
    if request.node.callspec.params["device"] == "cpu":
        with contextlib.suppress(mc.Error):
            devices.insert(0, mc.device("nvrtc"))

    def build(source, name="k", constants=None):
        source = PRELUDE + source if isinstance(source, str) else source
        return [each.compile(source).kernel(name, constants) for each in devices][-1]

    return build


@pytest.fixture
def evaluate(device, build):
    """Evaluates expressions in one kernel, with a thread for each row of the inputs.

    An input is a name and an array: of scalars, or with a second axis of vectors. The result maps
    each expression to its values, converted to the type `result`.
    """

    def evaluate(expressions, result, threadgroup=None, **inputs):
        (count,) = {len(array) for array in inputs.values()}
        parameters, body = "", ""
        for name, array in inputs.items():
            (scalar,) = (key for key, code in SCALARS.items() if array.dtype == code)
            kind = f"packed_{scalar}{array.shape[1]}" if array.ndim == 2 else scalar
            parameters += f"device const {kind}* all_{name}, "
            body += f"const {kind.removeprefix('packed_')} {name} = all_{name}[i];\n"
        for row, expression in enumerate(expressions):
            body += f"out[{row * count} + i] = {result}({expression});\n"
        scalar = result.rstrip("234")
        lanes = [int(digit) for digit in result.removeprefix(scalar)]
        out = np.zeros((len(expressions), count, *lanes), SCALARS[scalar])
        kernel = build(
            f"kernel void k({parameters} device {'packed_' * len(lanes)}{result}* out,"
            f" uint i [[thread_position_in_grid]]) {{\n{body}}}"
        )
        kernel(
            *map(np.ascontiguousarray, inputs.values()), out, grid=count, threadgroup=threadgroup
        )
        return dict(zip(expressions, out, strict=True))

    return evaluate


@pytest.fixture
def expect(evaluate):
    """The same, comparing each expression with the values that it maps to."""

    def expect(table, result, tolerance=0, **inputs):
        for expression, got in evaluate(table, result, **inputs).items():
            wanted = np.broadcast_to(table[expression], got.shape).astype(got.dtype)
            if tolerance:
                np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=expression)
            else:
                np.testing.assert_array_equal(got, wanted, err_msg=expression)

    return expect
