import numpy as np
import pytest

import metalcore as mc
from llm_models import TEXTS, log_softmax, reference_logits, write_gguf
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
    first, again = (finished(model.chat(HELLO, 9, seed=3, logprobs=2)) for _ in range(2))
    assert first.logprobs == again.logprobs and again.prefill_tokens == 1


def test_an_end_token_stops_the_text(model, say):
    say([40, 41, *model.tokenize("<|im_end|>")])
    run = finished(model.generate("a"))
    assert (run.ids, run.finish_reason) == ([40, 41], "stop")


def test_a_stop_string_ends_the_text_before_it(model, say):
    say(model.tokenize("one, two; three"))
    run = model.generate("a", stop=["two.", "; t"], logprobs=0)
    assert "".join(run) == "one, two" and run.finish_reason == "stop"
    assert [token.id for token in run.logprobs] == run.ids
    assert model.activity().running == 0


def test_penalised_text_is_what_transformers_would_choose(device, tiny):
    files = tiny("llama")
    torch, model = pytest.importorskip("torch"), mc.llm.load(files.gguf, device)
    prompt = model.tokenize("Hello, world")
    options = {"max_new_tokens": 12, "do_sample": False, "repetition_penalty": 1.5}
    expected = files.reference.generate(torch.tensor([prompt]), **options)[0, len(prompt) :]
    run = finished(model.generate(prompt, 12, temperature=0, repetition_penalty=1.5))
    assert run.ids == expected.tolist()


@pytest.mark.parametrize("max_tokens", [0, 3])
def test_log_probabilities_are_transformers(device, tiny, max_tokens):
    files = tiny("llama")
    model, prompt = mc.llm.load(files.gguf, device), list(range(10, 91))
    finished(model.generate(prompt, 1))
    run = finished(model.generate(prompt, max_tokens, seed=0, logprobs=2, prompt_logprobs=True))
    tokens = run.prompt_logprobs + run.logprobs
    assert [token.id for token in tokens] == prompt[1:] + run.ids and len(run.ids) == max_tokens
    rows = log_softmax(reference_logits(files.reference, prompt + run.ids))
    for token, row in zip(tokens, rows, strict=False):
        got = [token.logprob, *(logprob for _, logprob in token.top)]
        np.testing.assert_allclose(got, [row[token.id], *np.sort(row)[:-3:-1]], atol=0.03)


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
    ("call", "error", "words"),
    [
        (lambda m: m.generate([1] * 65), ValueError, "longer than the context.*64 tokens, got 65"),
        (lambda m: m.logits([1] * 65), ValueError, "longer than the context"),
        (lambda m: m.chat([{"role": "user", "content": "🙂" * 64}]), ValueError, "longer than"),
        (lambda m: m.logits([333]), ValueError, "from 0 to 332, got 333"),
        (lambda m: m.detokenize([-1]), ValueError, "got -1"),
        (lambda m: m.logits([[1]]), TypeError, "list of token ids"),
        (lambda m: m.generate([1, [2]]), TypeError, "list of token ids"),
        (lambda m: m.generate(None), TypeError, "list of token ids"),
        (lambda m: m.tokenize(b"a"), TypeError, "expected a str, got bytes"),
        (lambda m: m.generate("a", -1), ValueError, "max_tokens of at least 0"),
        (lambda m: m.generate("a", temperature=float("nan")), ValueError, "temperature"),
        (lambda m: m.generate("a", top_p=1.5), ValueError, "top_p from 0 to 1"),
        (lambda m: m.generate("a", top_k=0.5), TypeError, "whole number for top_k"),
        (lambda m: m.generate("a", min_p=2), ValueError, "min_p from 0 to 1"),
        (lambda m: m.generate("a", repetition_penalty=0), ValueError, "repetition_penalty from"),
        (lambda m: m.generate("a", logit_bias={333: 1}), ValueError, "logit_bias from 0 to 332"),
        (lambda m: m.generate("a", logprobs=21), ValueError, "logprobs from 0 to 20"),
        (lambda m: m.generate("a", stop=[""]), ValueError, "stop strings"),
        (lambda m: m.generate("a", top=1), TypeError, "options among .* got top"),
        (lambda m: m.finish(["a"]), TypeError, "generations of this model"),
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
