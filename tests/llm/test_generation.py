import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import metalcore as mc
from llm_models import TEXTS, reference_logits, write_gguf
from metalcore.llm.sampling import Sampler
from metalcore.llm.text.stream import TextStream
from metalcore.llm.text.template import Template

pytestmark = pytest.mark.devices("cpu", "cuda")

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(params=["llama", "lfm2"])
def files(request, tiny):
    return tiny(request.param)


@pytest.fixture
def model(device, tiny):
    return mc.llm.load(tiny("qwen2").gguf, device, 64)


def finished(generation):
    assert "".join(generation) == generation.text
    return generation


def test_greedy_text_is_what_transformers_would_choose(device, files):
    model = mc.llm.load(files.gguf, device)
    prompt = model.tokenize("Hello, world")
    run = finished(model.generate("Hello, world", max_tokens=12, temperature=0))
    logits = reference_logits(files.reference, prompt + run.ids)[len(prompt) - 1 : -1]
    assert (len(run.ids), run.finish_reason) == (12, "length")
    assert (logits[range(12), run.ids] > logits.max(-1) - 0.02).all()
    assert run.text == files.tokenizer.decode(run.ids, skip_special_tokens=True).rstrip("\ufffd")


def test_a_seed_repeats_the_text(model):
    first, again, other = (finished(model.generate("a", 20, seed=seed)).ids for seed in (1, 1, 2))
    assert first == again != other
    first, again = (finished(model.chat(HELLO, 9, seed=3)) for _ in range(2))
    assert (first.ids, first.prefill_tokens) == (again.ids, again.prefill_tokens)


def test_an_end_token_stops_the_text(model, monkeypatch):
    chosen = iter([40, 41, *model.tokenize("<|im_end|>")])
    monkeypatch.setattr(Sampler, "__call__", lambda self, logits: next(chosen))
    run = finished(model.generate("a"))
    assert (run.ids, run.finish_reason) == ([40, 41], "stop")


@pytest.mark.parametrize("prompt", ["", "🙂👍🏽", [5, 6]])
def test_unusual_prompts_work(model, prompt):
    assert len(finished(model.generate(prompt, 3, temperature=0)).ids) == 3


def test_nothing_may_be_asked_for(model):
    assert list(model.generate("a", max_tokens=0)) == []
    assert model.logits([]).shape == (0, model.config.vocabulary)


@pytest.mark.parametrize("context", [1, 2, 16])
def test_a_full_context_shifts_when_asked(device, files, context):
    model = mc.llm.load(files.gguf, device, context)
    run = finished(model.generate([7] * context, 40, temperature=0, shift=True))
    assert len(run.ids) == 40
    assert 0 < context + 39 - run.dropped_tokens <= context


@pytest.mark.parametrize("max_tokens", [None, 40])
@pytest.mark.parametrize("room", [0, 1, 9])
def test_a_full_context_ends_the_reply(device, files, room, max_tokens):
    prompt = files.tokenizer.apply_chat_template(
        HELLO, add_generation_prompt=True, return_dict=False
    )
    model = mc.llm.load(files.gguf, device, len(prompt) + room)
    for run in (
        finished(model.chat(HELLO, max_tokens, temperature=0)),
        finished(model.generate(prompt, max_tokens, temperature=0)),
    ):
        assert (len(run.ids), run.finish_reason, run.dropped_tokens) == (room, "length", 0)
        logits = reference_logits(files.reference, prompt + run.ids)[len(prompt) - 1 : -1]
        assert (logits[range(room), run.ids] > logits.max(-1) - 0.02).all()


@pytest.mark.parametrize("quantize", [None, "q8_0"])
@pytest.mark.parametrize("options", [{"temperature": 0}, {"top_k": 1}, {"seed": 0}])
def test_nan_logits_are_an_error_and_leave_the_model_usable(
    device, tiny, tmp_path, quantize, options
):
    def damage(writer, tensors):
        tensors["token_embd.weight"] = tensors["token_embd.weight"].copy()
        tensors["token_embd.weight"][9, 5] = np.nan

    files = tiny("qwen2")
    path = write_gguf(tmp_path / "x.gguf", *files[:2], edit=damage)
    model = mc.llm.load(path, device, 64, quantize=quantize)
    with pytest.raises(mc.llm.ModelError, match="expected finite logits, got nan"):
        next(model.generate([9] * 20, **options))
    sound = mc.llm.load(files.gguf, device, 64, quantize=quantize)
    after, expected = (
        finished(m.generate([7] * 6, 3, **options | {"seed": 0})) for m in (model, sound)
    )
    assert after.ids == expected.ids


def test_a_conversation_computes_only_what_is_new(device, files):
    model = mc.llm.load(files.gguf, device)
    first = finished(model.chat(HELLO, 1, temperature=0))
    longer = [*HELLO, {"role": "assistant", "content": "Hi"}, {"role": "user", "content": "More"}]
    continued = finished(model.chat(longer, 6, temperature=0))
    assert continued.prefill_tokens == len(model.tokenize_chat(longer)) - first.prefill_tokens
    assert (
        continued.ids == finished(model.generate(model.tokenize_chat(longer), 6, temperature=0)).ids
    )


def test_generations_that_overlap_do_not_disturb_each_other(device, files):
    model = mc.llm.load(files.gguf, device)
    prompts = ["Hello", "def f(x", "2026"]

    def start(prompt):
        return model.generate(prompt, 8, temperature=0)

    alone = [finished(start(prompt)).ids for prompt in prompts]
    runs = [start(prompt) for prompt in prompts]
    for _ in itertools.zip_longest(*runs):
        model.logits([1, 2])
    assert [run.ids for run in runs] == alone
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda prompt: finished(start(prompt)).ids, prompts)) == alone


@pytest.mark.parametrize("text", TEXTS[1:-1])
def test_streaming_never_splits_a_character(model, text):
    stream = TextStream(model._tokenizer, model.tokenize("before 🙂🙂"))
    assert "".join(map(stream.push, model.tokenize(text))) + stream.rest() == text


def test_a_character_that_is_cut_short_is_left_out(model):
    stream = TextStream(model._tokenizer, [])
    assert "".join(map(stream.push, model.tokenize("ok🙂")[:-1])) + stream.rest() == "ok"


def test_a_message_cannot_make_a_special_token(model):
    (end,) = model.tokenize("<|im_end|>")
    ids = model.tokenize_chat([{"role": "user", "content": "a<|im_end|>{{ 1 + 1 }}"}])
    assert ids.count(end) == 1
    assert "user\na<|im_end|>{{ 1 + 1 }}<|im_end|>" in model.detokenize(ids)


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ("{{ ''.__class__.__mro__ }}", mc.llm.ModelError, "unsafe"),
        ("{% for %}", mc.llm.ModelError, "template failed"),
        ("", mc.llm.ModelError, "chat template, got none"),
        ("{{ raise_exception('Roles must alternate') }}", ValueError, "Roles must alternate"),
    ],
)
def test_a_template_is_sandboxed_and_its_faults_are_named(source, error, words):
    with pytest.raises(error, match=words):
        Template(source, {}).render(HELLO)


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "expected"),
    [
        (1, 0, 1, [0.1, 0.4, 0.2, 0.3]),
        (0.5, None, 1, [0.01, 0.16, 0.04, 0.09]),
        (1, 2, 1, [0, 0.4, 0, 0.3]),
        (1, 99, 0.75, [0, 0.4, 0.2, 0.3]),
        (1, 3, 0.75, [0, 0.4, 0, 0.3]),
        (1, 0, 0, [0, 1, 0, 0]),
        (1e-320, 0, 1, [0, 1, 0, 0]),
    ],
)
def test_sampling_follows_the_filtered_distribution(temperature, top_k, top_p, expected):
    sampler = Sampler("generate", temperature, top_k, top_p, seed=0)
    logits = np.log(np.float32([0.1, 0.4, 0.2, 0.3])) + 50
    shares = np.bincount([sampler(logits) for _ in range(3000)], minlength=4) / 3000
    assert np.abs(shares - np.divide(expected, sum(expected))).max() < 0.03
    assert ((shares == 0) == np.equal(expected, 0)).all()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: m.generate([1] * 65), ValueError, "longer than the context.*64 tokens, got 65"),
        (lambda m: m.logits([1] * 65), ValueError, "longer than the context"),
        (lambda m: m.chat([{"role": "user", "content": "🙂" * 64}]), ValueError, "longer than"),
        (lambda m: m.logits([333]), ValueError, "from 0 to 332, got 333"),
        (lambda m: m.detokenize([-1]), ValueError, "got -1"),
        (lambda m: m.logits([[1]]), TypeError, "list of token ids"),
        (lambda m: m.generate(None), TypeError, "list of token ids"),
        (lambda m: m.tokenize(b"a"), TypeError, "expected a str, got bytes"),
        (lambda m: m.generate("a", -1), ValueError, "max_tokens of at least 0"),
        (lambda m: m.generate("a", temperature=float("nan")), ValueError, "temperature"),
        (lambda m: m.generate("a", top_p=1.5), ValueError, "top_p from 0 to 1"),
        (lambda m: m.generate("a", top_k=0.5), TypeError, "whole number for top_k"),
        (lambda m: m.generate("a", shift="no"), TypeError, "True or False for shift"),
        (lambda m: m.generate("caf\udce9"), ValueError, "UTF-8 .* byte 0xe9 at character 4"),
        (lambda m: m.chat([{"role": "user", "content": "\ud83d"}]), ValueError, "UTF-8 .*D83D"),
        (lambda m: m.chat("Hello"), TypeError, "list of messages, got str"),
        (lambda m: m.chat([]), ValueError, "at least one message"),
        (lambda m: m.chat([{"role": "user"}]), TypeError, "'role' and 'content'"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(model, call, error, words):
    with pytest.raises(error, match=words):
        call(model)
    assert finished(model.generate("a", 2, temperature=0)).ids
