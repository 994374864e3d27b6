import copy

import gguf
import numpy as np
import pytest
from numpy.testing import assert_allclose

import metalcore as mc
from llm_models import TINY, VOCABULARY, mean_divergence, reference_logits, tiny_model, write_gguf
from metalcore.llm.architectures import ARCHITECTURES
from metalcore.llm.engine import Run, StepEngine
from metalcore.llm.files.locate import open_checkpoint
from metalcore.llm.network import load_network

IDS = np.random.default_rng(0).integers(VOCABULARY, size=600).tolist()
FAST_DEVICES = pytest.mark.devices("cpu", "cuda")


def engine_of(path, device, pages, **options):
    checkpoint = open_checkpoint(path, list(ARCHITECTURES))
    engine = StepEngine(load_network(checkpoint, device, **options), pages)
    for memory in engine._memory:
        memory.view(None).fill(0xFF)  # NaN, which no step may read.
    return engine


def decoded(engine, ids, start, pages):
    runs = (Run([id], position, pages) for position, id in enumerate(ids, start))
    return np.array([engine.step([run]).read()[0] for run in runs])


def assert_agree(got, expected):
    assert_allclose(got, expected, atol=0.02)
    assert mean_divergence(expected, got) < 1e-5


@pytest.mark.rarely("sanitizer")
@pytest.mark.parametrize(
    "name",
    ["lfm2-moe", *(pytest.param(n, marks=pytest.mark.exhaustive) for n in ("gemma3", "gpt-oss"))],
)
def test_sequences_in_one_step_get_the_logits_that_they_would_alone(device, tiny, name):
    texts, pages = [IDS[:36], IDS[40:76], IDS[80:116]], [[5, 0], [2, 4], [1, 3]]
    expected = [reference_logits(tiny(name).reference, ids) for ids in texts]
    engine, done = engine_of(tiny(name).folder, device, 6), [0, 0, 0]
    for counts in [(20, 1, 9), (11, 19, 1), (1, 1, 1), (1, 1, 1), (2, 12, 17), (1, 1, 1)]:
        spans = [slice(first, first + count) for first, count in zip(done, counts, strict=True)]
        runs = [
            Run(ids[span], span.start, own, count)
            for ids, span, own, count in zip(texts, spans, pages, counts, strict=True)
        ]
        rows = np.vstack([logits[span] for logits, span in zip(expected, spans, strict=True)])
        assert_agree(engine.step(runs).read()[: len(rows)], rows)
        done = [span.stop for span in spans]


@FAST_DEVICES
def test_a_sequence_goes_on_from_shared_and_copied_pages(device, tiny):
    engine, other = engine_of(tiny("lfm2").gguf, device, 5), IDS[100:103]
    engine.step([Run(IDS[:40], 0, [3, 1])])
    engine.copy_page(1, 4)
    for start, pages in (32, [3, 0]), (40, [3, 4]), (40, [3, 1]):
        expected = reference_logits(tiny("lfm2").reference, IDS[:start] + other)[start:]
        assert_agree(decoded(engine, other, start, pages), expected)


@FAST_DEVICES
@pytest.mark.parametrize("name", ["lfm2", "qwen3-yarn"])
def test_a_long_context_crosses_batches_and_tables(device, tiny, name):
    expected = reference_logits(tiny(name).reference, IDS)
    assert_agree(mc.llm.load(tiny(name).folder, device).logits(IDS), expected)
    engine = engine_of(tiny(name).gguf, device, 20)
    for start in range(0, 505, 101):
        engine.step([Run(IDS[start : start + 101], start, range(20), 0)])
    assert_agree(decoded(engine, IDS[505:520], 505, range(20)), expected[505:520])


@pytest.mark.rarely("sanitizer", "metal")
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
    got = decoded(engine_of(path, device, 1, context=12), IDS[:4], 0, [0])
    assert mean_divergence(expected[:4], got) < 1e-5


@FAST_DEVICES
@pytest.mark.parametrize("format", ["q4_0", "q8_0"])
def test_quantising_at_load_is_like_loading_a_quantised_file(device, tiny, tmp_path, format):
    files = tiny("qwen2")
    path = write_gguf(
        tmp_path / "q.gguf",
        *files[:2],
        lambda name: "Q8_0" if name.startswith(("token_embd", "output.")) else format.upper(),
    )
    rounded = mc.llm.load(files.folder, device, 12, quantize=format)
    stored = mc.llm.load(path, device, 12)
    assert rounded.weight_bytes == stored.weight_bytes
    assert_allclose(rounded.logits(IDS[:12]), stored.logits(IDS[:12]), atol=1e-5)


@FAST_DEVICES
def test_a_q8_0_cache_is_half_as_large_and_close_to_transformers(device, tmp_path):
    reference = tiny_model(**TINY["llama"], head_dim=32)
    reference.save_pretrained(tmp_path)
    engine = engine_of(tmp_path, device, 2, kv_cache="q8_0")
    assert engine.cache_bytes == 2 * 32 * 2 * 2 * 2 * 34
    prompt = engine.step([Run(IDS[:31], 0, [1, 0], 31)]).read()[:31]
    got = np.vstack([prompt, decoded(engine, IDS[31:34], 31, [1, 0])])
    assert mean_divergence(reference_logits(reference, IDS[:34]), got) < 2e-4


@FAST_DEVICES
def test_a_decode_step_is_one_replay_that_copies_no_cache(device, tiny):
    engine = engine_of(tiny("lfm2").gguf, device, 1)
    decoded(engine, IDS[:2], 0, [0])
    (recorded,) = engine._recorded.values()
    assert all(command.parameters for command in recorded.graph.commands)
    commands = device.counters().commands
    engine.chosen.write(np.full(engine.most_runs, IDS[2], np.int32))
    got = engine.step([Run([-4], 2, [0])])
    assert device.counters().commands - commands <= len(recorded.graph.commands) + 2
    assert_agree(got.read(), reference_logits(tiny("lfm2").reference, IDS[:3])[2:])


@pytest.mark.not_on("sanitizer")
def test_weights_are_held_once_and_go_with_the_network(device, tiny):
    checkpoint, before = open_checkpoint(tiny("llama").gguf, ["llama"]), device.memory().active
    network = load_network(checkpoint, device)
    assert device.memory().active - before < 1.1 * network.weight_bytes
    StepEngine(network, 1).step([Run(IDS[:24], 0, [0], 24)]).read()
    del network
    device.synchronize()
    assert device.memory().active - before < 10_000
