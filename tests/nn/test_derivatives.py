"""The values, derivatives and batching of network operations, against PyTorch's in float32."""

import numpy as np
import pytest

import metalcore as mc
from harness.derivatives import check, close, torch
from harness.operands import drawn
from metalcore import nn
from metalcore.nn.rules import attention

F = torch.nn.functional
IMAGES, LINES, VOLUMES = (2, 4, 7, 6), (2, 4, 9), (2, 4, 5, 4, 6)
HEADS = (2, 4, 7, 8)


@pytest.fixture(autouse=True)
def _with_gradients(_no_gradients):
    with torch.enable_grad():
        yield


def on(x, host):
    return mc.asarray(host, device=x.device) if isinstance(x, mc.Array) else torch.tensor(host)


def last(x):
    if torch.is_tensor(x):
        return x
    return x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)


def chance(x):
    return x * x / 5 + 0.05


def case(name, *shapes, **options):
    return lambda f, *xs: getattr(f, name)(*xs, **options), shapes


def attend(f, q, k, v, *mask, **options):
    return f.scaled_dot_product_attention(q, k, v, *mask, **options)


LABELS = np.array([[1, 3, -100], [0, 0, 2]])
CASES = {
    "conv2d": case("conv2d", IMAGES, (6, 4, 3, 3), (6,), padding=1),
    "conv2d strided": case(
        "conv2d",
        IMAGES,
        (6, 2, 3, 2),
        (6,),
        stride=(2, 3),
        padding=(3, 0),
        dilation=(2, 1),
        groups=2,
    ),
    "conv2d same": case("conv2d", IMAGES, (6, 4, 2, 4), padding="same"),
    "conv2d channels last": (
        lambda f, x, w: f.conv2d(last(x), w, stride=2, groups=2),
        [IMAGES, (6, 2, 3, 3)],
    ),
    "conv1d": case("conv1d", LINES, (6, 2, 3), (6,), stride=2, padding=2, groups=2),
    "conv3d": case(
        "conv3d", VOLUMES, (6, 2, 2, 3, 3), (6,), stride=2, padding=1, dilation=(2, 1, 1), groups=2
    ),
    "conv_transpose1d": case("conv_transpose1d", LINES, (4, 3, 3), (3,), stride=2, padding=3),
    "conv_transpose2d": case(
        "conv_transpose2d", IMAGES, (4, 3, 3, 2), (6,), stride=2, output_padding=1, groups=2
    ),
    "conv_transpose3d": case(
        "conv_transpose3d", VOLUMES, (4, 3, 2, 2, 3), stride=2, padding=(2, 0, 1), output_padding=1
    ),
    "max_pool2d": case("max_pool2d", IMAGES, kernel_size=3, stride=2, padding=1),
    "max_pool2d channels last": (lambda f, x: f.max_pool2d(last(x), 2, ceil_mode=True), [IMAGES]),
    "avg_pool2d": case("avg_pool2d", IMAGES, kernel_size=3, stride=2, padding=1, ceil_mode=True),
    "avg_pool2d channels last": (
        lambda f, x: f.avg_pool2d(last(x), 2, 3, 1, count_include_pad=False),
        [IMAGES],
    ),
    "avg_pool2d divisor": case("avg_pool2d", IMAGES, kernel_size=2, divisor_override=3),
    "adaptive_avg_pool2d": case("adaptive_avg_pool2d", IMAGES, output_size=(3, 8)),
    "max_pool1d": case("max_pool1d", LINES, kernel_size=3, stride=2, padding=1),
    "avg_pool1d": case("avg_pool1d", LINES, kernel_size=2),
    "adaptive_avg_pool1d": case("adaptive_avg_pool1d", LINES, output_size=4),
    "max_pool3d": case("max_pool3d", VOLUMES, kernel_size=(2, 3, 2), padding=1),
    "avg_pool3d": case("avg_pool3d", VOLUMES[1:], kernel_size=3, stride=2, padding=1),
    "adaptive_avg_pool3d": case("adaptive_avg_pool3d", VOLUMES, output_size=(2, 3, 1)),
    "attention": (lambda f, *xs: attend(f, *xs, is_causal=True), [HEADS] * 3),
    "attention with a bias": (attend, [HEADS, (2, 4, 5, 8), (2, 4, 5, 6), (4, 7, 5)]),
    "attention with shared heads": (
        lambda f, q, k, v: attend(
            f, q.swapaxes(1, 2), k, v, on(q, np.tri(4, 7, -1, dtype=bool)), enable_gqa=True
        ),
        [(2, 4, 6, 8), (2, 2, 7, 8), (2, 2, 7, 8)],
    ),
    "linear": case("linear", (2, 20, 24), (18, 24), (18,)),
    "embedding": (lambda f, w: f.embedding(on(w, [[1, 3], [1, 0]]), w, padding_idx=3), [(5, 4)]),
    "softmax": (lambda f, x: [f.softmax(x, -1), f.log_softmax(x, 1)], [LINES]),
    "layer_norm": (lambda f, x, w, b: f.layer_norm(x, (9,), w, b), [LINES, (9,), (9,)]),
    "rms_norm": (lambda f, x, w: f.rms_norm(x, (9,), w), [LINES, (9,)]),
    "batch_norm": (lambda f, x, w: f.batch_norm(x, None, None, w, training=True), [IMAGES, (4,)]),
    "group_norm": (lambda f, x, w, b: f.group_norm(x, 2, w, b), [IMAGES, (4,), (4,)]),
    "instance_norm": (lambda f, x, w: f.instance_norm(x, weight=w), [LINES, (4,)]),
    "normalize": (lambda f, x: [f.normalize(x), f.normalize(x, 1, -1)], [LINES]),
    "activations": (
        lambda f, x: [
            *(getattr(f, name)(x * 3) for name in ACTIVATIONS),
            f.gelu(x, approximate="tanh"),
            f.glu(x, 1),
        ],
        [LINES],
    ),
    "pad": (
        lambda f, x: [
            f.pad(x, (1, -2, 0, 3), value=2),
            *(f.pad(x, (2, 1, 0, 3), mode) for mode in ("reflect", "replicate", "circular")),
        ],
        [IMAGES],
    ),
    "nearest": (
        lambda f, x: [f.interpolate(x, None, 1.7), f.interpolate(x, 4, mode="nearest-exact")],
        [IMAGES],
    ),
    "linear interpolation": case("interpolate", LINES, size=20, mode="linear", align_corners=True),
    "bilinear": case("interpolate", IMAGES, scale_factor=(0.6, 2.3), mode="bilinear"),
    "bicubic": case("interpolate", IMAGES, size=(11, 4), mode="bicubic"),
    "trilinear": case("interpolate", VOLUMES, scale_factor=2, mode="trilinear"),
    "topk": (lambda f, x: (torch if f is F else f).topk(x, 3)[0], [LINES]),
    "differences": (
        lambda f, x, y: [f.mse_loss(x, y), f.l1_loss(x, y, reduction="sum")],
        [LINES] * 2,
    ),
    "binary": (
        lambda f, x, y: [
            f.binary_cross_entropy(chance(x), chance(y), reduction="none"),
            f.binary_cross_entropy_with_logits(
                60 * x, chance(y), pos_weight=on(x, np.float32(range(9)))
            ),
        ],
        [LINES] * 2,
    ),
    "cross_entropy": (
        lambda f, x: [
            f.cross_entropy(x, on(x, LABELS)),
            f.cross_entropy(x, on(x, LABELS), on(x, np.float32([1, 2, 3, 4])), label_smoothing=0.1),
            f.nll_loss(x, on(x, LABELS), reduction="none"),
            f.cross_entropy(x, chance(x), label_smoothing=0.2),
            f.cross_entropy(x[0, :, 0], on(x, 2)),
        ],
        [(2, 4, 3)],
    ),
}
CASES["modules of losses"] = (
    lambda f, x: [
        (m := torch.nn if f is F else nn).CrossEntropyLoss(label_smoothing=0.1)(x, on(x, LABELS)),
        m.NLLLoss(on(x, np.float32([1, 2, 3, 4])))(m.LogSoftmax(dim=1)(x), on(x, LABELS)),
        m.BCELoss(reduction="sum")(chance(x), chance(x + 0.1)),
        *(loss()(x, chance(x)) for loss in (m.MSELoss, m.L1Loss, m.BCEWithLogitsLoss)),
        m.Upsample(scale_factor=2)(x),
    ],
    [(2, 4, 3)],
)
ACTIVATIONS = "relu relu6 leaky_relu elu sigmoid tanh silu gelu softplus hardswish".split()  # noqa: SIM905


def run_case(name, device, modes):
    function, shapes = CASES[name]
    inputs = [drawn(np.random.default_rng(n), shape, "f4") for n, shape in enumerate(shapes)]
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        check(
            lambda *xs: function(nn, *xs), lambda *xs: function(F, *xs), inputs, device, modes, 2e-5
        )


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", ["conv2d", "max_pool2d", "attention"])
def test_gradients_of_the_kernels(device, name):
    run_case(name, device, "vjp")


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", CASES)
def test_operations(device, name):
    run_case(name, device, "vjp jvp vmap")


@pytest.mark.devices("cpu")
def test_activations_at_their_corners_and_far_out(device):
    x = np.float32([0, 6, 3, -3, -200, 200, -90, 90])
    ours, theirs = (lambda x, f=f: [getattr(f, n)(x) for n in ACTIVATIONS] for f in (nn, F))
    check(ours, theirs, [x], device, "vjp", 1e-6)


@pytest.mark.exhaustive
def test_attention_in_blocks_drops_the_weights_that_its_kernel_dropped(device, monkeypatch):
    monkeypatch.setattr(attention, "MOST_SCORES", 2 * 4 * 4 * 8)
    q, k, g = (drawn(np.random.default_rng(n), (2, 4, 8, 8), "f4") for n in range(3))
    v = np.broadcast_to(np.eye(8, dtype="f4"), q.shape).copy()
    mc.random.seed(0)
    given = (mc.asarray(x, device=device) for x in (q, k, v))
    weights, pullback = mc.vjp(lambda *xs: attend(nn, *xs, dropout_p=0.4, is_causal=True), *given)
    q, k, v = (torch.tensor(x, requires_grad=True) for x in (q, k, v))
    whole = attend(F, q, k, v.detach(), is_causal=True)
    result = (whole * torch.tensor(weights.read() != 0) / 0.6) @ v
    close(
        [weights, pullback(g)],
        [result, torch.autograd.grad(result, (q, k, v), torch.tensor(g))],
        2e-5,
    )


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_recurrent_layers(device, name):
    options = {"num_layers": 2, "batch_first": True, "bidirectional": True}
    torch.manual_seed(0)
    theirs, ours = getattr(torch.nn, name)(3, 4, **options), getattr(nn, name)(3, 4, **options)
    ours.to(device).load_state_dict(theirs.state_dict())
    x = drawn(np.random.default_rng(0), (2, 5, 3), "f4")
    expected = theirs(torch.tensor(x))
    both = nn.value_and_grad(ours, lambda: ((y := ours(x))[0].sum(), y), has_aux=True)
    (_, result), gradients = both()
    close(result, expected, 1e-5)
    expected[0].sum().backward()
    close(gradients, {key: theirs.get_parameter(key).grad for key in gradients}, 1e-5)
    close(ours(x, result[1]), theirs(torch.tensor(x), expected[1]), 1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("Conv1d", (4, 6, 3, 2), LINES),
        ("Conv3d", (4, 2, 2, 1, "same"), VOLUMES),
        ("ConvTranspose2d", (4, 6, 3, 2, 1, 1, 2), IMAGES),
        ("BatchNorm1d", (4,), (5, 4)),
        ("BatchNorm3d", (4,), VOLUMES),
        ("GroupNorm", (2, 4), LINES),
    ],
)
def test_layers_take_the_weights_of_pytorch(device, name, arguments, shape):
    theirs, ours = getattr(torch.nn, name)(*arguments), getattr(nn, name)(*arguments, device=device)
    ours.load_state_dict(theirs.state_dict())
    assert list(ours.parameters()) == list(dict(theirs.named_parameters()))
    x = drawn(np.random.default_rng(0), shape, "f4")
    close(ours(x), theirs(torch.tensor(x)), 1e-5)
    close(ours.state_dict(), {key: theirs.state_dict()[key] for key in ours.state_dict()}, 1e-5)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.conv1d(x, x[:, :3]), r"conv1d: expected input .* got \(2, 4, 9\)"),
        (lambda x: nn.conv_transpose1d(x, x.swapaxes(0, 1), output_padding=1), "output_padding"),
        (lambda x: nn.max_pool3d(x, 2), "max_pool3d: expected input"),
        (lambda x: nn.group_norm(x, 3), "3 groups"),
        (lambda x: nn.interpolate(x, 3, mode="bilinear"), "a mode for its rank"),
        (lambda x: nn.interpolate(x), "either size or scale_factor"),
        (lambda x: nn.pad(x, (1,)), "expected pairs"),
        (lambda x: nn.topk(x, 10), "at most 9"),
        (lambda x: nn.mse_loss(x, x[0]), "target of shape"),
        (lambda x: nn.l1_loss(x, x, reduction="avg"), "'avg'"),
        (lambda x: nn.LSTM(3, 2, device=x.device)(x), "3 features"),
        (lambda x: nn.cross_entropy(x[0], [0, 1, 9, 2]).item(), "out of"),
    ],
)
def test_bad_input_is_named(device, call, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call(mc.zeros(LINES, mc.float32, device=device))
