"""Modules, loaded with the state dicts of PyTorch's. They add no kernels, so most run on one device."""

import numpy as np
import pytest
import torch

import metalcore as mc
from harness.comparison import assert_close
from metalcore import nn

pytestmark = pytest.mark.devices("cpu", "cuda")


@pytest.fixture(autouse=True)
def _as_default(device):
    torch.manual_seed(0)
    mc.set_default_device(device)
    yield
    mc.set_default_device(None)


def twins(build):
    """`build(namespace)` in both libraries, with the same random state."""
    ours, theirs = build(nn), build(torch.nn).double()
    for tensor in theirs.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.1, 0.5) if tensor.ndim == 1 else tensor.uniform_(-0.4, 0.4)
    assert ours.load_state_dict(theirs.state_dict()) == ([], [])
    assert list(ours.state_dict()) == list(theirs.state_dict())
    return ours, theirs


def close(got, want):
    assert_close(got, want, mc.float32, slack=256)


def network(n):
    return n.Sequential(
        n.Conv2d(3, 8, 3, padding=1),
        n.BatchNorm2d(8, momentum=0.3),
        n.Sequential(n.ReLU(), n.MaxPool2d(2, None, 0, 1, False, True), n.Identity()),
        n.BatchNorm2d(8, affine=False, momentum=None),
        n.AdaptiveAvgPool2d(2),
        n.Flatten(),
        n.Linear(32, 12),
        n.LayerNorm(12),
        n.RMSNorm(12, 1e-6),
        n.Softmax(1),
    )


def test_a_network_trains_its_statistics_and_then_evaluates(draw):
    ours, theirs = twins(network)
    for training in (True, True, False):
        x, tx = draw((4, 3, 9, 9))
        close(ours.train(training)(x), theirs.train(training)(tx))
        for got, want in zip(ours.state_dict().values(), theirs.state_dict().values(), strict=True):
            np.testing.assert_allclose(got.read(), want, atol=1e-5)


def test_fuse_is_the_three_in_one_pass(device, draw):
    ours, theirs = twins(lambda n: n.Sequential(n.Conv2d(4, 8, 3), n.BatchNorm2d(8), n.ReLU6()))
    with pytest.raises(ValueError, match="eval"):
        nn.fuse(*ours)
    fused = nn.fuse(*ours.eval()).to(device)
    x, tx = draw((2, 4, 9, 9), layout="channels_last")
    with device.profile() as profile:
        got = fused(x)
    assert len(profile.records) == 1
    close(got, theirs.eval()(tx))
    with pytest.raises(ValueError, match=r"\(8,\) for weight \(8, 4, 3, 3\), got \(5,\)"):
        nn.fuse(ours[0], nn.BatchNorm2d(5).eval())


def test_linear_starts_xavier_uniform():
    mc.random.seed(0)
    layer = nn.Linear(200, 100)
    weight, want = layer.weight.read(), torch.nn.init.xavier_uniform_(torch.empty(100, 200))
    assert weight.shape == (100, 200) and not layer.bias.read().any()
    np.testing.assert_allclose([weight.std(), weight.max()], [want.std(), want.max()], rtol=0.02)


def test_bad_state_is_named_and_changes_nothing():
    layer = nn.Linear(3, 2)
    before = layer.weight.read()
    ones = {"weight": np.ones((2, 3)), "bias": np.ones(2)}
    for state, message in [
        (ones | {"bias": np.ones(5)}, r"'bias' of shape \(2,\), got \(5,\)"),
        ({"weight": ones["weight"]}, r"'bias' of shape \(2,\), got none"),
        (ones | {"gain": ones["bias"]}, "no 'gain'"),
    ]:
        with pytest.raises(ValueError, match=message):
            layer.load_state_dict(state)
    np.testing.assert_array_equal(layer.weight.read(), before)
    assert layer.load_state_dict({"gain": 1}, strict=False) == (["weight", "bias"], ["gain"])


def test_to_converts_floats_and_dropout_follows_the_mode():
    model = nn.Sequential(nn.BatchNorm2d(2), nn.Dropout(1)).to(mc.float16)
    assert {x.dtype for x in model.state_dict().values()} == {mc.float16, mc.int64}
    x = mc.asarray(np.ones(3, np.float32))
    assert model[1](x).tolist() == [0, 0, 0] and model.eval()[1](x).tolist() == [1, 1, 1]


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"batch_first": True, "kdim": 8, "vdim": 12, "add_bias_kv": True, "add_zero_attn": True}],
    ids=["plain", "extended"],
)
def test_multihead_attention(draw, rng, options, need_weights):
    ours, theirs = twins(lambda n: n.MultiheadAttention(16, 2, dropout=0.5, **options).eval())
    sizes = (4, 16), (7, options.get("kdim", 16)), (7, options.get("vdim", 16))
    first = options.get("batch_first")
    inputs, tensors = zip(*(draw((3, n, e) if first else (n, 3, e)) for n, e in sizes), strict=True)
    padding = np.arange(7) >= np.array([[7], [3], [5]])
    for masks in [
        {},
        {"key_padding_mask": padding, "attn_mask": np.triu(np.ones((4, 7), bool), 1)},
        {"attn_mask": rng.standard_normal((6, 4, 7))},
    ]:
        how = {"need_weights": need_weights, "average_attn_weights": not masks}
        got = ours(*inputs, **masks, **how)
        want = theirs(*tensors, **{k: torch.from_numpy(v) for k, v in masks.items()}, **how)
        close(got[0], want[0])
        if need_weights:
            close(got[1], want[1])
        else:
            assert got[1] is None


def test_self_attention_unbatched_causal_and_with_dropout(draw):
    ours, theirs = twins(lambda n: n.MultiheadAttention(16, 2, dropout=0.5).eval())
    x, tx = draw((5, 16))
    want, weights = theirs(tx, tx, tx, attn_mask=torch.ones(5, 5).triu(1).bool())
    for need_weights in (True, False):
        close(ours.eval()(x, x, x, need_weights=need_weights, is_causal=True)[0], want)
        dropped = ours.train()(x, x, x, need_weights=need_weights, is_causal=True)[0]
        assert np.abs(dropped.read() - want.numpy()).max() > 0.01
    close(ours.eval()(x, x, x, is_causal=True)[1], weights)
    with pytest.raises(
        ValueError, match=r"attn_mask of shape \(5, 5\) or \(2, 5, 5\), got \(5, 4\)"
    ):
        ours(x, x, x, attn_mask=np.ones((5, 4), bool))
    with pytest.raises(ValueError, match=r"\(L, N, 16\).*got \(5, 16\), \(5, 8\)"):
        ours(x, x[:, :8], x)
    with pytest.raises(ValueError, match="divides into 3 heads, got 16"):
        nn.MultiheadAttention(16, 3)


@pytest.mark.parametrize("plain", [False, True])
def test_layers_in_lists_and_dicts_are_children(plain):
    def build(n):
        as_list, as_dict = (list, dict) if plain and n is nn else (n.ModuleList, n.ModuleDict)
        model = n.Module()
        model.layers = as_list([n.Linear(4, 4), n.Dropout(0.5), as_list([n.LayerNorm(4)])])
        model.heads = as_dict({"a": n.Linear(4, 2), "more": as_list([n.Linear(2, 1)])})
        return model

    ours, theirs = (model.eval() for model in twins(build))
    assert not any(module.training for module in ours.modules())
    x = torch.randn(3, 4).double()
    got = ours.heads["a"](ours.layers[1](ours.layers[0](mc.asarray(x.float().numpy()))))
    close(got, theirs.heads["a"](theirs.layers[1](theirs.layers[0](x))))
    assert {x.dtype for x in ours.to(mc.float16).state_dict().values()} == {np.dtype("f2")}


def test_containers_change_as_pytorchs_do():
    def build(n):
        layers = n.ModuleList([n.Linear(1, 1)]).append(n.Linear(2, 2)).extend([n.Linear(3, 3)])
        layers.insert(1, n.Linear(4, 4))
        del layers[0]
        layers[-1] = n.Linear(5, 5)
        layers += [n.Linear(6, 6)]
        named = n.ModuleDict({"gone": n.Linear(1, 2), "tail": layers[1:]})
        named.update({"first": layers[0]})
        named.pop("gone")
        return named

    ours, theirs = twins(build)
    assert list(ours) == list(theirs) and len(ours.tail) == len(theirs.tail)
    with pytest.raises(TypeError, match="ModuleList: expected modules, got int"):
        ours.tail.append(3)


def test_a_list_may_name_a_layer_again_or_a_parent():
    model = nn.Module()
    model.first = nn.Linear(2, 2)
    model.order, model.first.owners = [model.first], [model]
    assert list(model.modules()) == [model, model.first]
    assert model.load_state_dict({"first.weight": np.eye(2), "first.bias": np.zeros(2)}) == ([], [])
    assert model.order[0].weight.tolist() == [[1, 0], [0, 1]]
