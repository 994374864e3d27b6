"""Optimisers and training, against PyTorch's."""

from pathlib import Path

import numpy as np
import pytest

import metalcore as mc
from harness.derivatives import close, torch
from harness.operands import drawn
from metalcore import nn, optim

pytestmark = pytest.mark.devices("cpu", "cuda")
SAMPLE = Path(__file__).with_name("adam.v1.safetensors")


def follow(device, build, shape, name, **options):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    theirs, ours = build(torch.nn), build(nn).to(device)
    ours.load_state_dict(theirs.state_dict())
    reference = getattr(torch.optim, name)(theirs.parameters(), 0.01, **options)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(reference, 50)
    optimizer = getattr(optim, name)(ours.parameters(), optim.cosine_decay(0.01, 50), **options)
    both = nn.value_and_grad(ours, lambda x, y: nn.cross_entropy(ours(x), y))
    x, y = drawn(rng, shape, "f4"), rng.integers(0, 5, shape[0])
    losses = []
    for _ in range(50):
        loss, gradients = both(x, y)
        optimizer.step(optim.clip_grad_norm(gradients, 0.5)[0])
        reference.zero_grad()
        expected = torch.nn.functional.cross_entropy(theirs(torch.tensor(x)), torch.tensor(y))
        expected.backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
        schedule.step()
        losses.append((loss.item(), expected.item()))
    np.testing.assert_allclose(*np.transpose(losses), 0, 1e-4)
    assert losses[-1][0] < losses[0][0]


def test_fifty_steps_follow_the_losses_of_pytorch(device):
    follow(
        device,
        lambda m: m.Sequential(m.Linear(20, 20), m.GELU(), m.Linear(20, 5)),
        (20, 20),
        "AdamW",
    )


@pytest.mark.exhaustive
def test_fifty_steps_of_a_convolutional_network(device):
    def build(m):
        first = m.Conv2d(2, 8, 3, padding=1, bias=False), m.BatchNorm2d(8), m.ReLU(), m.MaxPool2d(2)
        return m.Sequential(*first, m.Flatten(), m.LayerNorm(128), m.Linear(128, 5))

    follow(device, build, (16, 2, 8, 8), "SGD", momentum=0.9)


@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("SGD", "f8", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
        ("SGD", "f8", {"momentum": 0.9, "nesterov": True}),
        ("Adam", "c16", {"weight_decay": 0.1, "betas": (0.8, 0.9)}),
    ],
)
def test_updates_are_those_of_pytorch(device, name, dtype, options):
    start, *gradients = drawn(np.random.default_rng(0), (4, 3), dtype)
    ours, theirs = mc.asarray(start, device=device), torch.tensor(start)
    optimizer = getattr(optim, name)(ours, 0.1, **options)
    reference = getattr(torch.optim, name)([theirs], 0.1, **options)
    for g in gradients:
        theirs.grad = torch.tensor(g)
        reference.step()
        optimizer.step(g)
    close(ours, theirs, 1e-14)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_recorded_step_counts_and_follows_its_schedule(device, dtype):
    start, g = drawn(np.random.default_rng(0), (2, 3), dtype)
    ours, theirs = mc.asarray(start, device=device), torch.tensor(start)
    optimizer, reference = optim.AdamW(ours, lambda n: 0.1 / (n + 1)), torch.optim.AdamW([theirs])
    step = mc.jit(lambda g: optimizer.step(g * ours), pure=True)
    given = mc.asarray(g, device=device)
    with pytest.raises(mc.Error, match="a step before the one that is recorded"), device.record():
        step(given)
    step(given)
    with device.record() as graph:
        step(given)
    graph.replay(), graph.replay(), step(given), graph.replay()
    for number in range(5):
        reference.param_groups[0]["lr"] = 0.1 / (number + 1)
        theirs.grad = torch.tensor(g) * theirs
        reference.step()
    close(ours, theirs, 8 * np.finfo(dtype).eps)
    assert optimizer.steps == 5


def test_small_updates_of_bfloat16_add_up_and_a_write_is_kept(device):
    x = mc.ones(2, mc.bfloat16, device=device)
    optimizer = optim.SGD([x], 2.0**-10)
    for _ in range(64):
        optimizer.step([mc.ones_like(x)])
    assert x.tolist() == [1 - 2.0**-4] * 2
    x[0] = 5
    optimizer.step([mc.zeros_like(x)])
    assert x.tolist() == [5, 1 - 2.0**-4]


def test_saved_state_goes_on_as_pytorch_does(device, tmp_path):
    """The sample is the state after one step with a gradient of [1, -2, 3]."""
    theirs = torch.zeros(3, dtype=torch.float64)
    reference = torch.optim.Adam([theirs], 0.1)
    for g in ([1.0, -2, 3], [4.0, 5, -6]):
        start, theirs.grad = theirs.numpy().copy(), torch.tensor(g, dtype=torch.float64)
        reference.step()
    first = optim.Adam({"w": mc.zeros(3, "f8", device=device)}, 0.1)
    first.step({"w": np.array([1.0, -2, 3])})
    mc.save(tmp_path / "state.safetensors", first.state_dict())
    for file in (SAMPLE, tmp_path / "state.safetensors"):
        params = {"w": mc.asarray(start, device=device)}
        optimizer = optim.Adam(params, 0.1)
        optimizer.load_state_dict(mc.load(file))
        optimizer.step({"w": np.array(g)})
        close(params["w"], theirs, 1e-14)
        assert optimizer.steps == 2
    with pytest.raises(ValueError, match="exp_avg"):
        optim.SGD(params).load_state_dict(mc.load(SAMPLE))


def test_buffers_and_frozen_and_tied_arrays(device):
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2))
    model[2].weight = model[0].weight
    model[0].register_buffer("scale", mc.ones(2))
    model[1].freeze()
    optimizer = optim.SGD(model.freeze("0.bias").parameters(), 1.0)
    model.to(device, mc.float16)
    assert list(model.parameters()) == ["0.weight", "2.bias"]
    model[0].weight[...] = 1
    both = nn.value_and_grad(model, lambda: (model[0].weight + model[2].weight.T).sum())
    optimizer.step(both()[1])
    assert model[2].weight.tolist() == [[-1, -1]] * 2
    assert len(model.unfreeze().parameters()) == 5
    with pytest.raises(ValueError, match="a gradient for each parameter"):
        optimizer.step({})
    with pytest.raises(ValueError, match="wieght"):
        model.freeze("wieght")


def test_arrays_in_lists_and_dicts_are_state_and_a_tied_view_is_one_parameter(device):
    model, weight = nn.Module(), mc.ones((2, 3), mc.float32)
    model.stages, model.named = [weight, (mc.ones(1, mc.float32), "text")], {"back": weight.T}
    assert list(model.to(device, mc.float16).state_dict()) == [
        "stages.0",
        "stages.1.0",
        "named.back",
    ]
    assert list(model.parameters()) == ["stages.0", "stages.1.0"]
    both = nn.value_and_grad(model, lambda: model.stages[0].sum() + model.named["back"].sum())
    optim.SGD([model], 1.0).step([both()[1]])
    close(model.named["back"], np.full((3, 2), -1, "f2"), 0)


def test_a_parameter_that_is_taken_out_is_not_trained(device):
    parameters = nn.Linear(2, 2, device=device).parameters()
    del parameters["bias"]
    assert "state.bias.step" not in optim.SGD(parameters).state_dict()


def test_a_loss_that_ignores_the_parameters_is_an_error(device):
    model, other = (nn.Linear(2, 2, device=device) for _ in range(2))
    with pytest.raises(ValueError, match=r"depends on the parameters.*test_training.py:\d+"):
        nn.value_and_grad(model, lambda: other.weight.sum())()
    with pytest.raises(ValueError, match=r"See nn\.value_and_grad"):
        mc.grad(lambda _: model.weight.sum())(model.parameters())


def test_schedules_are_those_of_pytorch():
    schedulers = torch.optim.lr_scheduler
    for ours, theirs in [
        (optim.step_decay(1, 3, 0.5), lambda o: schedulers.StepLR(o, 3, 0.5)),
        (optim.exponential_decay(1, 0.9), lambda o: schedulers.ExponentialLR(o, 0.9)),
        (optim.linear(1, 0.2, 4), lambda o: schedulers.LinearLR(o, 1, 0.2, 4)),
        (optim.warmup(4, 1.0), lambda o: schedulers.LinearLR(o, 0.25, 1, 3)),
    ]:
        reference = torch.optim.SGD([torch.zeros(1)], 1.0)
        schedule = theirs(reference)
        for step in range(8):
            assert ours(step) == pytest.approx(schedule.get_last_lr()[0])
            reference.step()
            schedule.step()
