import copy
import dataclasses
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import metalcore as mc
import torch_models as models
from harness.comparison import assert_within
from metalcore.integrations.torch import UnsupportedOperationError, convert

TOOL = str(Path(__file__).parents[2] / "tools" / "opinfo.py")
pytestmark = pytest.mark.not_on("sanitizer")
slow, quick = pytest.mark.exhaustive, pytest.mark.devices("cpu", "cuda")


@pytest.fixture(autouse=True)
def _seeded_and_forgetful():
    torch.manual_seed(0)
    yield
    torch.compiler.reset()


@pytest.fixture
def compiled(device):
    def make(function, mode=None, **how):
        options = {"device": device, "mode": mode}
        return torch.compile(function, backend="metalcore", options=options, **how)

    return make


@pytest.fixture
def place(device):
    return "cuda" if device.driver == "cuda" and torch.cuda.is_available() else "cpu"


def assert_close(got, want, share=1e-4):
    assert_within(got, want, share)


def gradients(model, run):
    for each in model.parameters():
        each.grad = torch.zeros_like(each)
    y = run()
    (y * torch.linspace(-1, 1, y.numel()).view(y.shape)).sum().backward()
    return torch.cat([p.grad.flatten() for p in model.parameters()])


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("gpt2", "resnet") else slow)
        for name in models.FIVE | models.OTHERS
    ],
)
@quick
def test_a_compiled_model_matches(compiled, name):
    model, inputs = models.small(name)
    with torch.no_grad():
        got, want = compiled(model, fullgraph=name in models.FIVE)(**inputs)[0], model(**inputs)[0]
    assert_close(got, want)
    assert got.stride() == want.stride()


@slow
@pytest.mark.parametrize("name", [*models.FIVE, *models.OTHERS])
def test_a_converted_model_matches(device, name):
    model, inputs = models.small(name)
    assert_close(convert(model, inputs, device=device)(**inputs)[0], model(**inputs)[0])


@slow
@pytest.mark.parametrize("name", [*models.FIVE, *models.OTHERS])
def test_a_model_has_its_gradients(compiled, name):
    model, inputs = models.small(name)
    got = gradients(model, lambda: compiled(model)(**inputs)[0])
    assert_close(got, gradients(model, lambda: model(**inputs)[0]))


@slow
@pytest.mark.parametrize("name", models.FIVE)
def test_a_model_with_its_real_weights_matches(compiled, name):
    model, inputs = models.real(name)
    with torch.no_grad():
        assert_close(compiled(model, fullgraph=True)(**inputs)[0], model(**inputs)[0])


@pytest.mark.parametrize(
    "mode", [pytest.param(None, marks=quick), pytest.param("reduce-overhead", marks=slow)]
)
def test_steps_of_training_follow_pytorch(compiled, place, mode):
    ours = nn.Linear(32, 32, device=place)
    theirs, (x, other) = copy.deepcopy(ours), torch.randn(2, 24, 32, device=place)

    def results(model, run):
        for step, batch in enumerate([x, x, x, other, x, other]):
            yield (y := run(batch)).detach()
            model.zero_grad()
            y.square().mean().backward()
            model.weight.data -= model.weight.grad  # This way leaves no mark on the tensor.
            if step == 3:
                model.bias.data = model.bias.data + 1

    torch.testing.assert_close([*results(ours, compiled(ours, mode))], [*results(theirs, theirs)])


@slow
def test_batch_statistics_and_pooling_train(compiled):
    layers = nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.AvgPool2d(2)
    ours = nn.Sequential(*layers, nn.ConvTranspose2d(8, 4, 2, 2))
    theirs, x = copy.deepcopy(ours), torch.randn(4, 3, 17, 17)
    assert_close(gradients(ours, lambda: compiled(ours)(x)), gradients(theirs, lambda: theirs(x)))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@slow
@pytest.mark.parametrize("training", [False, True])
def test_pytorchs_own_transformer(compiled, device, training):
    model = nn.TransformerEncoderLayer(32, 2, 64, dropout=0, batch_first=True).train(training)
    x, hidden = torch.randn(2, 6, 32), torch.arange(6) >= torch.tensor([[4], [6]])
    with torch.set_grad_enabled(training):
        assert_close(compiled(model)(x, None, hidden), model(x, None, hidden))
    assert_close(
        convert(model, (x, None, hidden), device=device)(x, None, hidden), model(x, None, hidden)
    )


@slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_attention_with_shared_heads(compiled, device, dtype):
    def function(q, k):
        return F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)

    q, k = (torch.randn(2, n, 5, 16, dtype=dtype, requires_grad=True) for n in (4, 2))
    run = compiled(function, dynamic=True)
    got, want = (torch.autograd.grad(f(q, k).square().sum(), (q, k)) for f in (run, function))
    torch.testing.assert_close(got, want)
    converted = convert(function, (q, k), device=device)
    assert_close(converted(q, k), function(q, k))
    kernels = mc.explain(
        converted, *(mc.asarray(x.detach(), device=device) for x in (q, k))
    ).kernels
    assert ("attention" in [each.name for each in kernels]) == (dtype is torch.float32)


@slow
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_convert(device, kind):
    model, x = kind(8, 16, 2, bidirectional=True), torch.randn(4, 2, 8)
    assert_close(convert(model, x, device=device)(x)[0], model(x)[0])


@quick
def test_results_share_memory_as_in_pytorch(compiled):
    def function(x):
        x += 1
        y = x + 1
        return x[1:].T, y, y[1], x + 1, x.clone()

    def changed(run):
        x = torch.arange(16.0)[4:].view(3, 4)
        results = run(x)
        for step, each in enumerate(results):
            each += 10**step
        return x, results

    torch.testing.assert_close(changed(compiled(function)), changed(function), check_stride=True)


@slow
@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_compiled_with_free_sizes(compiled, mode):
    def function(x):
        return F.softmax(x.T.reshape(2, -1), -1)[:, 1:] * x.shape[0]

    run = compiled(function, mode, dynamic=True)
    for shape in (4, 6), (4, 6), (7, 10), (7, 10), (4, 6):
        x = torch.randn(shape, requires_grad=True)
        got, want = (torch.autograd.grad(f(x).square().sum(), x)[0] for f in (run, function))
        assert_close(got, want)


@quick
def test_a_converted_function_takes_other_sizes_and_keeps_their_branches(device):
    def function(x):
        return x + 1 if len(x) % 3 else (x + 1)[1:]

    run = convert(function, torch.zeros(2), device=device)
    for size in 4, 5, 6, 1, 7:
        assert_close(run(np.arange(size, dtype=np.float32)), function(torch.arange(size * 1.0)))


@quick
def test_a_converted_module_keeps_its_state_and_only_makes_nodes(device):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            before = self.total.clone()
            self.total += x
            return {"before": before, "other": object()}

    calls, model, x = [], Total(), mc.asarray(np.arange(4, dtype=np.float32), device=device)
    converted = convert(model, x)
    run = mc.jit(lambda x: calls.append(0) or converted(x), pure=True)
    results = [run(x) for _ in range(3)]
    assert [each["before"].tolist()[1] for each in results] == [0, 1, 2]
    assert len(calls) == 1 and results[0]["other"] is None and not model.total.any()


@slow
def test_dropout_follows_pytorchs_seed(compiled):
    run, x = compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25))), torch.ones(100_000)
    torch.manual_seed(1)
    (first, second), (third, _) = run(x), run(x)
    torch.manual_seed(1)
    assert torch.equal(run(x)[0], first)
    for other in second, third, first.roll(1):
        assert abs(((first == 0) & (other == 0)).float().mean() - 1 / 16) < 0.004
    assert abs(first.mean() - 1) < 0.01


@quick
def test_a_checkpoint_keeps_its_random_draws(compiled):
    def function(x):
        return checkpoint(lambda x: F.dropout(x) * torch.rand_like(x), x, use_reentrant=False)

    x = torch.ones(100, requires_grad=True)
    y = compiled(function)(x)
    assert_close(torch.autograd.grad(y.sum(), x)[0], y)


@quick
def test_a_number_may_change_from_call_to_call(compiled):
    run, x = compiled(lambda x, a: x * a), torch.randn(5)
    for a in 1.5, 2.5, 3.5:
        assert_close(run(x, a), x * a)


@slow
def test_ints_wrap_to_a_narrow_dtype(compiled):
    def function(x):
        return x + -1, x & 0x1F0, x == -1, x > 300, torch.full_like(x, -2)

    x = torch.tensor([0, 44, 200, 255], dtype=torch.uint8)
    torch.testing.assert_close(compiled(function)(x), function(x))


@slow
@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.RMSprop])
def test_an_optimisers_step_compiles(compiled, kind):
    def trained(wrap):
        torch.manual_seed(0)
        model = nn.Linear(8, 8)
        optimiser = kind(model.parameters(), lr=0.1, foreach=True)
        step = wrap(lambda: optimiser.step())
        for _ in range(3):
            model(torch.randn(4, 8)).square().sum().backward()
            step()
        return model.weight

    assert_close(trained(compiled), trained(lambda step: step))


@slow
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    "how", [{"size": (5, 17)}, {"scale_factor": 0.3}, {"size": (4, 9), "align_corners": True}]
)
def test_antialiasing(compiled, mode, how):
    def results(run):
        y = run(x, mode=mode, antialias=True, **how)
        return y, torch.autograd.grad(y.square().sum(), x)

    x = torch.randn(1, 2, 13, 9, requires_grad=True)
    torch.testing.assert_close(results(compiled(F.interpolate)), results(F.interpolate))


@quick
def test_threads_share_a_recording(compiled, place):
    run, xs = compiled(lambda x: x + 1, "reduce-overhead"), [*torch.randn(50, 4096, device=place)]
    run(xs[0])
    with ThreadPoolExecutor(4) as threads:
        torch.testing.assert_close([*threads.map(run, xs)], [x + 1 for x in xs])


@quick
def test_a_converted_function_changes_its_argument_and_returns_a_dataclass(device):
    @dataclasses.dataclass(frozen=True)
    class Result:
        values: list

    run = convert(lambda x: Result([x.add_(1) + 1]), torch.zeros(3), device=device)
    for x in torch.zeros(3), np.zeros(3, np.float32), mc.zeros(3, mc.float32, device=device):
        assert run(x).values[0].tolist() == [2, 2, 2] and x.tolist() == [1, 1, 1]


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(16, n, k != 1) for k, n in enumerate([8, 8, 16]))

    def forward(self, x, reach):
        places = torch.arange(x.shape[1])
        mask = places <= places[:, None] + reach
        return F.scaled_dot_product_attention(*(layer(x) for layer in self.layers), mask)


@slow
@pytest.mark.parametrize("reach", [0, 1, 9])
def test_products_are_joined_and_only_a_full_or_causal_mask_is_dropped(compiled, device, reach):
    model, x = Heads().requires_grad_(False), torch.randn(2, 6, 16)
    run = convert(model, (x, reach), device=device)
    assert_close(compiled(model)(x, reach), model(x, reach))
    kernels = mc.explain(run, mc.asarray(x, device=device), reach).kernels
    names = [each.name for each in kernels]
    assert names.count("matmul") == 1 and any("less_equal" in n for n in names) == (reach == 1)
    for each in x, x[:, :4]:
        assert_close(run(each, reach), model(each, reach))


@slow
def test_a_product_with_an_odd_number_of_many_columns(compiled, place):
    model = nn.Linear(256, 2053, device=place, dtype=torch.float16)
    x = torch.randn(2, 16, 256, device=place, dtype=torch.float16)
    assert_close(compiled(model)(x), model(x), 2e-3)


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.full((2,), 3.0))
        self.register_buffer("last", torch.zeros(2))

    def forward(self, rows, keep=True):
        if keep:
            self.last.copy_(rows[-1])
        return rows * self.gain + 2 * self.last


@slow
def test_a_buffer_that_only_some_calls_change_is_state_in_all(device):
    model, x = Memory().requires_grad_(False), torch.randn(3, 2)
    run = convert(model, (x, False), device=device)
    for keep in False, True, False:
        assert_close(run(x, keep), model(x, keep))


@quick
def test_a_program_has_the_models_names(device, tmp_path):
    model, x = Memory().requires_grad_(False), torch.randn(3, 2)
    mc.export(convert(model, x, device=device), tmp_path / "f.mcx", x)
    program = mc.load_program(tmp_path / "f.mcx", device)
    assert_close(program(rows=x), model(x))
    assert_close(program.state["last"], model.last)
    assert b'"weights/gain"' in (tmp_path / "f.mcx").read_bytes()


def test_what_export_refuses_in_a_model_is_explained(tmp_path):
    x = torch.ones(3)
    with pytest.raises(TypeError, match=r"got PyTorch's Dropout.*convert"):
        mc.export(nn.Dropout(), tmp_path / "f.mcx", x)
    with pytest.raises(ValueError, match=r"call eval\(\)"):
        mc.export(convert(nn.Dropout(), x, device=mc.device()), tmp_path / "f.mcx", x)
    with pytest.raises(ValueError, match=r"In aten\.nonzero"):
        mc.export(convert(torch.nonzero, x, device=mc.device()), tmp_path / "f.mcx", x)


@slow
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_dtypes(compiled, dtype):
    model, inputs = models.small("bert")
    with torch.no_grad():
        got, want = compiled(model.to(dtype))(**inputs)[0], model(**inputs)[0]
    assert_close(got, want, 16 * torch.finfo(dtype).eps)


@slow
@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_an_index_out_of_range_is_an_error_and_the_next_call_works(compiled, place, mode):
    table = nn.Embedding(5, 4, device=place).requires_grad_(False)
    run, right = compiled(table, mode), torch.tensor([1, 4], device=place)
    for wrong in 5, -1, 7:
        with pytest.raises(IndexError):
            run(torch.tensor([1, wrong], device=place))
            run(right)
        for _ in range(2):
            assert_close(run(right), table.weight[right])


@quick
def test_a_missing_operation_is_named(device):
    with pytest.raises(UnsupportedOperationError, match=r"aten\.special_zeta"):
        convert(lambda x: torch.special.zeta(x, x), torch.ones(2), device=device)


@slow
def test_pytorchs_samples_of_the_core_operations(device):
    pytest.importorskip("expecttest")
    tool = runpy.run_path(TOOL)
    rows = [tool["counts"](info, device, 3) for info in tool["core_infos"]()]
    assert sum(len(row["failures"]) for row in rows) < 0.05 * sum(row["samples"] for row in rows)


BEYOND_CORE = """adaptive_max_pool2d adaptive_max_pool3d addbmm bilinear cdist cummax cummin diag
diagonal_scatter embedding_bag grid_sample index_reduce.prod kthvalue logcumsumexp masked_scatter
median pad.replicate pdist take"""


@slow
@pytest.mark.parametrize("name", BEYOND_CORE.split())
def test_pytorchs_samples_of_other_operations_with_gradients(device, name):
    pytest.importorskip("expecttest")
    tool = runpy.run_path(TOOL)
    (info,) = (x for x in tool["op_db"] if x.full_name.removeprefix("nn.functional.") == name)
    assert not tool["counts"](info, device, 8, gradients=True)["failures"]


@slow
@pytest.mark.parametrize("replacement", [False, True])
def test_random_classes_and_normals_have_their_distributions(compiled, replacement):
    weights = torch.tensor([1.0, 0, 3, 4]).expand(20_000, 4)
    run = compiled(lambda w: (torch.multinomial(w, 2, replacement), torch.normal(w, w + 1)))
    classes, normals = run(weights)
    assert_close(classes[:, 0].bincount() / len(weights), weights[0] / 8, 0.03)
    assert (classes[:, 0] == classes[:, 1]).any() == replacement and (classes != 1).all()
    assert_close(
        torch.stack(torch.std_mean(normals, 0)), torch.stack([weights[0] + 1, weights[0]]), 0.03
    )
