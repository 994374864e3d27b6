"""What cannot be exported, and what a program cannot be given."""

import inspect
import itertools
from collections import UserDict

import numpy as np
import pytest

import metalcore as mc
from exporting.files import exported
from metalcore import nn, optim
from metalcore.array import kernels

X = np.ones((3, 4), np.float32)
ROWS = {"x": {0: mc.Dynamic("rows", 4)}}


def line_of(function, offset):
    return rf"test_refusals\.py:{inspect.getsourcelines(function)[1] + offset}\b"


def branches_on_a_value(x):
    y = x + 1
    if y.sum() > 0:
        return y
    return x


def reads_a_value(x):
    y = x + 1
    return y * float(y[0, 0])


def has_a_shape_from_values(x):
    y = x + 1
    return y[y > 0]


def draws(x):
    y = x + 1
    return y + mc.random.default_rng(0).random(4)


def drops_out(x):
    y = x + 1
    return nn.dropout(y, 0.5)


def lends_its_memory(x):
    y = x + 1
    return kernels.reading(y)


def adopts_a_kernels_memory(x):
    memory = x.device.empty(16)
    return kernels.adopt(memory, mc.float32, (4,))


def takes_a_kernels_buffer(x):
    memory = x.device.empty(4, np.float32)
    return mc.asarray(memory)


@pytest.mark.parametrize(
    "function",
    [
        branches_on_a_value,
        reads_a_value,
        has_a_shape_from_values,
        draws,
        drops_out,
        lends_its_memory,
        adopts_a_kernels_memory,
        takes_a_kernels_buffer,
    ],
)
def test_work_outside_the_graph_is_refused_with_its_line(tmp_path, function):
    (tmp_path / "f.mcx").write_text("the last export")
    with pytest.raises(ValueError, match=f"needs values .* at .*{line_of(function, 2)}"):
        exported(tmp_path, function, X)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the last export"]


def test_a_kernel_on_plain_buffers_is_refused(tmp_path):
    counter = mc.device("cpu").buffer(16)

    def function(x):
        counter.fill(1)
        return x

    with pytest.raises(ValueError, match="queues work of its own"):
        exported(tmp_path, function, mc.asarray(X, device="cpu"))


def branches_on_a_size(x):
    y = x + 1
    return y * 2 if len(x) > 2 else y


def loops_over_a_size(x):
    y = x[0]
    for n in range(len(x)):
        y = y + x[n]
    return y


@pytest.mark.parametrize("function", [branches_on_a_size, loops_over_a_size])
def test_a_branch_on_a_dynamic_size_is_refused_with_its_line(tmp_path, function):
    with pytest.raises(ValueError, match=f"branch on a dynamic size.*{line_of(function, 2)}"):
        exported(tmp_path, function, X, dynamic=ROWS)


def test_state_in_python_is_refused(tmp_path):
    steps = itertools.count()
    with pytest.raises(ValueError, match="differs at its second"):
        exported(tmp_path, lambda x: x + next(steps), X)

    kept = [mc.asarray(X)]

    def rebinds(x):
        kept[0] = kept[0] + x

    with pytest.raises(ValueError, match=f"keeps no array.*{line_of(rebinds, 1)}"):
        exported(tmp_path, rebinds, X)


def test_an_optimisers_count_of_steps_is_not_baked_in(tmp_path):
    optimizer = optim.Adam({"x": mc.asarray(X)})
    with pytest.raises(ValueError, match="a number at each call"):
        exported(tmp_path, lambda x: optimizer.step({"x": x}), X)
    assert optimizer.steps == 0


def doubles(x, y=None):
    x *= 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "metal"}, ValueError, "a target from"),
        ({"target": "apple", "built": True}, ValueError, "the target 'cpu' with built"),
        ({"built": "z80"}, ValueError, "a level that this processor runs"),
        ({"dynamic": {"z": {}}}, ValueError, r"an input from \['x'\]"),
        ({"dynamic": {"x": {2: ROWS["x"][0]}}}, ValueError, "an axis of 'x'"),
        ({"dynamic": {"x": {0: 4}}}, TypeError, "Dynamic"),
        ({"dynamic": ROWS}, ValueError, "a fixed shape for 'x', which is state"),
    ],
)
def test_wrong_options_are_refused(tmp_path, options, error, message):
    with pytest.raises(error, match=f"export: expected .*{message}"):
        exported(tmp_path, doubles, X, **options)
    assert not list(tmp_path.iterdir())


def test_state_that_another_argument_shares_is_refused(tmp_path):
    x = mc.asarray(X)
    with pytest.raises(ValueError, match="memory of its own"):
        exported(tmp_path, doubles, x, x[0])


@pytest.mark.unposed
def test_wrong_inputs_are_refused(tmp_path):
    sizes = {0: mc.Dynamic("rows", [2, 4])}
    program = exported(tmp_path, lambda x, y: (x, y), X, X, dynamic={"x": sizes, "y": sizes})
    for arguments, error, message in [
        ((X[:2], X[:2].astype(float)), TypeError, "float32 for 'y', got float64"),
        ((X[:2], X[:2, :3]), ValueError, r"float32\[rows, 4\] .* got shape \(2, 3\)"),
        ((X[:2], X), ValueError, r"with \{'rows': 2\} for 'y'"),
        ((X[0], X[0]), ValueError, r"got shape \(4,\)"),
        ((X, X), ValueError, "such as 2 or 4, got 3"),
        ((X[:0], X[:0]), ValueError, "from 2 to its bound of 4, got 0"),
        ((X[:2],), TypeError, r"the inputs \['x', 'y'\], got \['x'\]"),
        ((X, X, X), TypeError, "got 3 by position"),
    ]:
        with pytest.raises(error, match=message):
            program(*arguments)
    assert program(X[:2], y=[[1, 2, 3, 4]] * 2)[1].read().sum() == 20


def test_arrays_in_a_mapping_that_is_no_dict_are_not_taken_for_fixed(tmp_path):
    with pytest.raises(TypeError, match="a dict of arrays for 'given', got UserDict"):
        mc.export(lambda given: given["x"], tmp_path / "f.mcx", UserDict(x=np.ones(2)))
