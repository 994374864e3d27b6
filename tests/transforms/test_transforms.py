"""What the transforms take, how they compose, and that no derivative is lost in silence."""

import collections
import math

import numpy as np
import pytest

import metalcore as mc
from harness.derivatives import close, torch
from metalcore.array import kernels

pytestmark = pytest.mark.devices("cpu")
X = np.array([0.5, -1.0, 2.0])
SOURCE = """
kernel void scaled(device const float* x, constant float& a, device float* y,
                   uint i [[thread_position_in_grid]]) { y[i] = a * x[i] * x[i]; }
kernel void both(device const float* x, device float* y, device int* whole,
                 uint i [[thread_position_in_grid]]) { y[i] = 2 * x[i]; whole[i] = int(x[i]); }
"""


@pytest.fixture
def x(device):
    return mc.asarray(X, device=device)


def squares(x):
    return (x * x).sum()


def same(got, expected):
    close(got, expected, 1e-13)


def test_gradients_are_nested_as_the_arguments_are(x):
    Pair = collections.namedtuple("Pair", "a b")

    def f(p, k, q):
        return squares(p["w"][0]) * k + squares(q.a), "aux"

    (value, aux), (dp, dq) = mc.value_and_grad(f, (0, -1), True)({"w": [x, None]}, 1, Pair(x, x))
    assert aux == "aux" and dp["w"][1] is None and type(dq) is Pair
    same([value, dp, dq], [2 * X @ X, 2 * X, 2 * X, 0 * X])


def test_an_argument_is_apart_from_the_same_array_around_the_function(x):
    held = x * x
    same(mc.grad(lambda y: (x * y + held).sum())(x), X)


def test_writes_to_an_argument_stay_inside(x):
    def f(y):
        y *= y
        return y.sum()

    same([mc.grad(f)(x), x], [2 * X, X])


def test_gradients_share_no_memory(x):
    a, b = mc.grad(lambda a, b: squares(a + b), (0, 1))(x, x)
    a[...] = 0
    same(b, 4 * X)


def test_python_branches_loops_and_prints(x):
    def f(y):
        while squares(y) < 50:
            y = y * int(y[2])
        assert f"{y[0]:.1f}" == "4.0" and "16." in str(y) and y[0].item() > 3
        assert float(mc.stop_gradient(y)[0]) == 4
        return squares(y) + y[0].item()

    same(mc.grad(f)(x), 128 * X + [8, 0, 0])


@pytest.mark.parametrize(
    "leak",
    [
        np.asarray,
        lambda y: math.sin(y[0]),
        lambda y: y.tolist(),
        lambda y: y.copy().read(),
        np.from_dlpack,
        lambda y: hash(y[0]),
        kernels.reading,
        kernels.writing,
        lambda y: y.view(np.int64).copy().view(np.float64),
    ],
)
def test_a_value_that_leaves_the_graph_is_an_error_with_the_line(x, leak):
    with pytest.raises(TypeError, match=r"grad: expected .*test_transforms.py:\d+"):
        mc.grad(lambda y: squares(leak(y) * y))(x)
    same(mc.grad(squares)(x), 2 * X)


def test_a_value_changed_after_its_use_keeps_its_old_part_in_the_gradient(x):
    early, late, plain = x.copy(), x.copy(), x.copy()
    view = early.numpy()

    def f(y):
        total = (y * early[::-1][::-1]).sum() + (y * late).sum() + (y * plain).sum()
        view[:] = late.numpy()[:] = plain[:] = 100
        return total

    same(mc.grad(f)(x), 3 * X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: mc.grad(lambda y: y)(x), r"real scalar array, got float64\[3\] at .*test_tr"),
        (lambda x: mc.grad(lambda y: y.sum() * 1j)(x), "got complex128"),
        (lambda x: mc.grad(lambda y: 1.0)(x), "got float"),
        (lambda x: mc.grad(squares)(x.astype(int)), r"floats to differentiate by, got int64\[3\]"),
        (lambda x: mc.grad(squares)("x"), "got str"),
        (lambda x: mc.grad(squares, 1)(x), "argnums"),
        (lambda x: mc.grad(squares, has_aux=True)(x), "expected a pair"),
        (lambda x: mc.grad(3), "expected a function"),
        (lambda x: mc.jvp(squares, [x], [x[1:]]), r"tangent like float64\[3\]"),
        (lambda x: mc.vjp(squares, x)[1]([1.0]), "got list"),
        (lambda x: mc.vmap(mc.add)(x, x[1:]), r"one size, got \[2, 3\]"),
        (lambda x: mc.vmap(mc.add, (0,))(x, x), "in_axes like"),
        (lambda x: mc.vmap(lambda y: y if y > 0 else -y)(x), "mc.where"),
        (lambda x: mc.vmap(x.__iadd__)(x), "write to an outer one"),
        (lambda x: mc.vmap(mc.sin, out_axes=None)(x), "all examples share"),
        (lambda x: mc.scan(lambda c, _: (c[1:], None), x, length=2), "carry that stays"),
        (lambda x: mc.scan(lambda c, _: (c, None), x, x, length=2), "expected a length"),
    ],
)
def test_bad_input_is_named(x, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(x)
    same(x, X)


def test_a_step_against_a_complex_gradient_descends(x):
    same(mc.grad(lambda z: squares(abs(z - 1j)))(x + 0j), 2 * (X - 1j))


def test_transforms_compose(x):
    def cubes(y):
        return (y * y * y).sum()

    slope = mc.grad(cubes)
    same(mc.grad(lambda y: slope(y).sum())(x), 6 * X)
    same(mc.jvp(slope, [x], [x])[1], 6 * X * X)
    same(mc.vmap(mc.grad(slope))(x), 6 * X)
    same(mc.grad(lambda y: mc.vmap(cubes)(y).sum())(x), 3 * X * X)
    same(mc.vmap(mc.vjp(slope, x)[1])(mc.asarray(np.eye(3), device=x.device)), np.diag(6 * X))
    same(mc.vmap(mc.vmap(mc.multiply, (None, 0)), (0, None), 1)(x, x + 1), np.outer(X + 1, X))
    same(mc.grad(lambda y: mc.vmap(lambda e: mc.stop_gradient(e) * e)(y).sum())(x), X)
    same(mc.grad(lambda a: (a * mc.grad(lambda b: (a + b).sum())(a)).sum())(x), np.ones(3))
    assert mc.vmap(cubes)(x[:0]).shape == (0,)


@pytest.mark.parametrize("pure", [False, True])
def test_jit_goes_inside_and_outside(x, pure):
    calls = []

    def f(y):
        calls.append(1)
        return (y * y * mc.stop_gradient(y)).sum()

    outside, inside = mc.jit(mc.grad(f), pure=pure), mc.grad(mc.jit(f, pure=pure))
    for scale in (1, 2):
        same([outside(x * scale), inside(x * scale)], [2 * (scale * X) ** 2] * 2)
    assert len(calls) == (2 if pure else 4)


def test_a_backward_pass_fuses(device):
    field = mc.asarray(np.ones((64, 64), np.float32), device=device)

    def energy(u):
        return squares(u[1:-1, 1:-1] * 4 - u[2:, 1:-1] - u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2])

    assert len(mc.explain(mc.grad(energy), field).kernels) <= 2


@mc.custom_vjp
def tripled_slope(y, scale):
    return y * scale


tripled_slope.defvjp(
    lambda y, scale: (tripled_slope(y, scale), (y, scale)),
    lambda saved, g: (3 * g * saved[1], (g * saved[0]).sum()),
)


def test_a_custom_rule_holds_under_every_transform(x):
    two = x[2]

    def f(y):
        return tripled_slope(y, two).sum()

    six = np.full(3, 6.0)
    same([f(x), mc.grad(f)(x), mc.vmap(mc.grad(f))(x)], [np.float64(3), six, six])
    same(mc.grad(mc.jit(f, pure=True))(x), six)
    same(mc.grad(mc.checkpoint(lambda y: squares(tripled_slope(y, two))))(x), 24 * X)
    same(mc.jvp(f, [x], [x])[1], 6 * X.sum())
    batch = mc.vmap(tripled_slope, (0, None))
    same(mc.grad(lambda y, s: batch(y, s).sum(), (0, 1))(x, two), [six, X.sum()])


def test_a_custom_rule_takes_arguments_that_have_no_cotangent(x):
    clipped = mc.custom_vjp(lambda limit, y: y, nondiff_argnums=(0,))
    with pytest.raises(TypeError, match="defvjp"):
        mc.grad(lambda y: squares(clipped(1.5, y)))(x)
    clipped.defvjp(lambda limit, y: (y, None), lambda limit, _, g: (g.clip(-limit, limit),))
    same(mc.grad(lambda y: squares(clipped(1.5, y)))(x), np.clip(2 * X, -1.5, 1.5))


def test_a_custom_rule_may_not_hide_a_differentiated_value(x):
    def f(y):
        inner = mc.custom_vjp(lambda z: z * y)
        inner.defvjp(lambda z: (z * y, None), lambda _, g: (g,))
        return inner(y).sum()

    with pytest.raises(TypeError, match="as arguments"):
        mc.grad(f)(x)


def test_a_custom_rule_may_be_a_method_and_may_not_write_its_arguments(x):
    class Doubler:
        @mc.custom_vjp
        def apply(self, y):
            return y.__imul__(2)

        apply.defvjp(lambda self, y: (self.apply(y), None), lambda _, g: (None, 2 * g))

    same(Doubler().apply(x.copy()), 2 * X)
    with pytest.raises(TypeError, match=r"leave its arguments as they are.*test_transforms.py"):
        mc.grad(lambda y: Doubler().apply(y).sum())(x)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["normal", "uniform"])
def test_a_draw_moves_with_its_parameters(x, name):
    def draw(*parameters):
        return getattr(mc.random.default_rng(0), name)(*parameters, size=3, device=x.device)

    unit = draw().read()
    drawn, pullback = mc.vjp(draw, x, x + 3)
    slopes = [np.ones(3), unit] if name == "normal" else [1 - unit, unit]
    same([drawn, pullback(np.ones(3))], [draw(X, X + 3).read(), slopes])


def test_a_carry_that_starts_as_a_number_takes_the_dtype_of_its_steps(x):
    found = mc.scan(lambda total, row: (total + row[0], total), 0, (x, range(3)))
    same(found, [X.sum(), X.cumsum() - X])


def test_a_kernel_is_an_operation_that_takes_a_derivative(device):
    library, x = device.compile(SOURCE), mc.asarray(X, "f4", device=device)
    scaled = mc.kernel_op(library["scaled"], outputs=lambda x, a: x, grid=lambda x, a: x.size)
    close(scaled(x[::-1], a=2), np.float32(2 * X[::-1] ** 2), 0)
    close(mc.vmap(scaled, (0, None))(x[:, None], 3), np.float32(3 * X[:, None] ** 2), 0)
    with pytest.raises(TypeError, match=r"kernel 'scaled' at .*test_transforms.py:\d+"):
        mc.grad(lambda y: scaled(y, 1).sum())(x)
    with pytest.raises(TypeError, match="argument 'x'"):
        scaled(x.astype("f8"), 1)
    f = mc.custom_vjp(lambda y: scaled(y, 1))
    f.defvjp(lambda y: (f(y), y), lambda y, g: (2 * y * g,))
    close(mc.grad(lambda y: f(y).sum())(x), np.float32(2 * X), 0)

    both = mc.kernel_op(library["both"], outputs=[x, (3, "i4")], grid=3)
    close(both(x), [np.float32(2 * X), np.int32(X)], 0)
    with pytest.raises(TypeError, match="kernel 'both'"):
        mc.grad(lambda y: both(y)[0].sum())(x)


def test_a_checkpoint_runs_its_python_once(x):
    calls = []

    @mc.checkpoint
    def inner(y):
        calls.append(1)
        y *= y
        return y * y

    outer = mc.checkpoint(lambda y: squares(inner(y * 1)))
    same(mc.grad(outer)(x), 8 * X**7)
    assert len(calls) == 1
    pullback = mc.vjp(outer, x)[1]
    same([pullback(1.0), pullback(2.0)], [8 * X**7, 16 * X**7])
    same(mc.grad(lambda y: mc.grad(outer)(y).sum())(x), 56 * X**6)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_and_its_gradient_are_those_of_the_loop(x, reverse):
    drive = np.linspace(0, 1, 11)

    def step(state, pulse, rate):
        state[1:] += rate[1:] * state[:-1] * 0.1
        state[0] = state[0] * pulse
        return state, state[2] * pulse

    def loss(state, drive, rate):
        last, ys = mc.scan(lambda s, p: step(s, p, rate), state, drive, reverse=reverse)
        return squares(last) + (ys * ys * drive).sum()

    given = [torch.tensor(each, requires_grad=True) for each in (X, drive, X)]
    state, total = given[0], 0
    for pulse in given[1].flip(0) if reverse else given[1]:
        later = state[1:] + given[2][1:] * state[:-1] * 0.1
        state = torch.cat([state[:1] * pulse, later])
        total = total + (state[2] * pulse) ** 2 * pulse
    total = total + squares(state)
    found = mc.value_and_grad(loss, (0, 1, 2))(x, drive, x)
    same([found, x], [total, torch.autograd.grad(total, given), X])


def test_the_gradient_of_a_scan_keeps_few_steps_and_compiles_nothing_for_each(device, monkeypatch):
    u, peaks, plans = mc.asarray(np.ones(1 << 16, "f4"), device=device), [], []
    planned = mc.compiler.planned
    monkeypatch.setattr(mc.compiler, "planned", lambda *a: plans.append(1) or planned(*a))
    from metalcore.transforms import reverse

    cut = reverse.cut
    monkeypatch.setattr(
        reverse,
        "cut",
        lambda: cut() or device.synchronize() or peaks.append(device.memory().active),
    )
    before = device.memory().active
    slope = mc.grad(lambda u: mc.scan(lambda c, _: (c * c, None), u, length=100)[0].sum())(u)
    np.testing.assert_array_equal(slope.read(), np.float32(2.0**100))
    assert max(peaks) - before < 30 * u.nbytes
    assert len(plans) < 20


def test_the_gradient_of_a_loop_over_shrinking_slices(device):
    """It is long enough to be run a node at a time, with no plan."""

    def loss(a):
        a = a + 0
        for row in range(1, len(a)):
            a[row, :row] += 0.5 * a[row - 1, :row]
        return a[-1].sum()

    start = np.random.default_rng(0).normal(size=(70, 70))
    given = torch.tensor(start, requires_grad=True)
    same(mc.grad(loss)(mc.asarray(start, device=device)), torch.autograd.grad(loss(given), given))
