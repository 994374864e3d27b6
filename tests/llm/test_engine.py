import copy
from inspect import signature

import gguf
import numpy as np
import pytest
from numpy.testing import assert_allclose

import metalcore as mc
from llm_models import TINY, VOCABULARY, mean_divergence, reference_logits, write_gguf
from metalcore.llm.architectures import ARCHITECTURES
from metalcore.llm.engine import Engine
from metalcore.llm.files.locate import open_checkpoint
from metalcore.llm.kernels.rows import NO_TOKEN, likeliest
from metalcore.llm.kernels.target import Target

pytestmark = pytest.mark.rarely("posed metal")

IDS = np.random.default_rng(0).integers(VOCABULARY, size=600).tolist()
SLOW = pytest.mark.rarely("sanitizer", "posed sanitizer", "metal")
FAST_DEVICES = pytest.mark.devices("cpu", "cuda")


def engine_of(path, device, context):
    return Engine(open_checkpoint(path, list(ARCHITECTURES)), device, context)


def decoded(engine, ids):
    rows = []
    for id in ids:
        engine.decode(id)
        rows.append(engine.next_logits().copy())
        assert engine.best() == rows[-1].argmax()
    return np.array(rows)


def assert_agree(got, expected):
    assert_allclose(got, expected, atol=0.02)
    assert mean_divergence(expected, got) < 1e-5


@pytest.mark.rarely("sanitizer", "posed sanitizer")
@pytest.mark.parametrize("name", TINY)
def test_logits_match_transformers(device, tiny, name):
    files = tiny(name)
    expected = reference_logits(files.reference, IDS[:12])
    for path in (files.gguf, files.folder):
        assert_agree(mc.llm.load(path, device, 16).logits(IDS[:12]), expected)


@pytest.mark.parametrize("name", ["lfm2", pytest.param("qwen2", marks=SLOW)])
def test_prefill_and_decode_agree(device, variants, tiny, name):
    expected = reference_logits(tiny(name).reference, IDS[:13])
    engine = engine_of(tiny(name).gguf, device, 13)
    engine.prefill(IDS[:11])
    assert_agree(
        np.vstack([engine.next_logits().copy(), decoded(engine, IDS[11:13])]), expected[10:]
    )
    engine.rewind(0)
    assert_agree(decoded(engine, IDS[:3]), expected[:3])


@FAST_DEVICES
@pytest.mark.parametrize("name", ["lfm2", "llama3", "qwen3-yarn"])
def test_a_long_context_crosses_batches_and_splits(device, tiny, name):
    expected = reference_logits(tiny(name).reference, IDS)
    assert_agree(mc.llm.load(tiny(name).folder, device).logits(IDS), expected)
    engine = engine_of(tiny(name).gguf, device, 600)
    engine.prefill(IDS[:505])
    assert_agree(decoded(engine, IDS[505:520]), expected[505:520])


@pytest.mark.not_on("sanitizer")
def test_a_quantised_file_matches_transformers_on_the_same_weights(device, tiny, tmp_path):
    import torch

    def format(name):
        return "Q8_0" if "attn_v" in name or "embd" in name else "Q4_0"

    files = tiny("qwen2")
    rounded = copy.deepcopy(files.reference)
    for name, parameter in rounded.named_parameters():
        if parameter.ndim == 2:
            kind = gguf.GGMLQuantizationType[
                "Q8_0" if "v_proj" in name or "embed" in name else "Q4_0"
            ]
            values = gguf.dequantize(gguf.quantize(parameter.detach().numpy(), kind), kind)
            parameter.data = torch.from_numpy(values)
    expected = reference_logits(rounded, IDS[:12])
    path = write_gguf(tmp_path / "mixed.gguf", files.reference, files.tokenizer, format)
    assert mean_divergence(expected, mc.llm.load(path, device, 12).logits(IDS[:12])) < 1e-5
    assert mean_divergence(expected[:4], decoded(engine_of(path, device, 4), IDS[:4])) < 1e-5


@FAST_DEVICES
@pytest.mark.parametrize("format", ["q4_0", "q8_0"])
def test_quantising_at_load_is_like_loading_a_quantised_file(device, tiny, tmp_path, format):
    files = tiny("lfm2")
    path = write_gguf(
        tmp_path / "q.gguf",
        *files[:2],
        lambda name: "Q8_0" if name.startswith("token_embd") else format.upper(),
    )
    rounded, stored = mc.llm.load(files.folder, device, quantize=format), mc.llm.load(path, device)
    assert rounded.weight_bytes == stored.weight_bytes
    assert_allclose(rounded.logits(IDS[:12]), stored.logits(IDS[:12]), atol=1e-5)


@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("name", ["llama", pytest.param("qwen3-yarn", marks=SLOW)])
def test_a_shift_matches_a_numpy_model_of_it(device, tiny, name):
    """The model: transformers goes on from its own cache, with entries dropped and keys turned."""
    import torch

    reference = tiny(name).reference
    engine = engine_of(tiny(name).gguf, device, 16)
    engine.prefill(IDS[:16])
    gone = engine.shift()
    assert (gone, engine.length) == (slice(4, 10), 10)

    with torch.no_grad():
        cache = reference(torch.tensor([IDS[:16]]), use_cache=True).past_key_values
        back = np.exp(-6j * reference.model.rotary_emb.inv_freq.numpy())
        for layer in cache.layers:
            first, second = np.split(layer.keys.numpy(), 2, axis=-1)
            keys = first + 1j * second
            keys[:, :, 10:] *= back
            keys = np.concatenate([keys.real, keys.imag], axis=-1)
            layer.keys = torch.from_numpy(np.delete(keys, gone, axis=2))
            layer.values = torch.from_numpy(np.delete(layer.values.numpy(), gone, axis=2))
        keyword = (
            "cache" if "cache" in signature(reference.forward).parameters else "past_key_values"
        )
        expected = reference(torch.tensor([IDS[16:19]]), **{keyword: cache}).logits[0].numpy()
    assert_agree(decoded(engine, IDS[16:19]), expected)


@pytest.mark.parametrize(
    ("value", "where"),
    [(np.nan, 0), (np.nan, 332), (np.inf, 170), (np.nan, ...), (-np.inf, ...)],
)
def test_no_token_is_likeliest_among_logits_that_are_not_finite(device, variants, value, where):
    logits = np.random.default_rng(0).standard_normal(VOCABULARY, np.float32)
    logits[9] = -np.inf
    out = device.empty(1, np.uint32)
    likeliest(Target(device), device.buffer(logits), out, VOCABULARY)
    assert out.read()[0] == logits.argmax()
    logits[where] = value
    likeliest(Target(device), device.buffer(logits), out, VOCABULARY)
    assert out.read()[0] == NO_TOKEN


@FAST_DEVICES
def test_a_decode_step_is_one_replay_and_allocates_nothing(device, tiny, monkeypatch):
    engine = engine_of(tiny("lfm2").gguf, device, 1024)
    engine.prefill(IDS[:508])
    decoded(engine, IDS[:1])
    replays = []
    replay = mc.Graph.replay
    monkeypatch.setattr(mc.Graph, "replay", lambda graph: replays.append(graph) or replay(graph))
    memory, commands = device.memory(), device.counters().commands
    for id in IDS[:8]:
        engine.decode(id)
        engine.best()
    assert len(replays) == 8
    assert device.counters().commands - commands <= sum(len(graph.commands) for graph in replays)
    assert (device.memory().hits, device.memory().misses) == (memory.hits, memory.misses)


@pytest.mark.not_on("sanitizer")
def test_weights_are_held_once(device, tiny):
    before = device.memory().active
    model = mc.llm.load(tiny("llama").gguf, device, 8)
    assert device.memory().active - before < 1.1 * model.weight_bytes
