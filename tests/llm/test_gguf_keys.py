"""The keys of a GGUF file. Recorded logits, ids and turn ends are those of llama.cpp b9222."""

import gguf
import numpy as np
import pytest
from numpy.testing import assert_allclose

import metalcore as mc
from llm_models import TEMPLATE, put, reference_logits, tiny_model, write_gguf
from metalcore.llm import ModelError

IDS = list(range(40, 64))
HELLO = [{"role": "user", "content": "Hello"}]
YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0}
SHORT = {"rope.scaling.original_context_length": 64}

# The first logits after IDS.
LOGITS = [
    ("llama", {}, [0.964, -0.306, 0.901, -0.496]),
    ("llama", {"rope.scale_linear": 4.0}, [1.386, 0.454, 0.722, 0.236]),
    (
        "llama",
        {"rope.scale_linear": 4.0, "rope.scaling.factor": 2.0},
        [0.94, -0.143, 0.439, -2.079],
    ),
    (
        "llama",
        {"rope.scale_linear": 4.0, "rope.scaling.factor": 0.0},
        [0.964, -0.306, 0.901, -0.496],
    ),
    (
        "llama",
        {"rope.scaling.type": "none", "rope.scaling.factor": 4.0},
        [0.964, -0.306, 0.901, -0.496],
    ),
    ("llama", {"rope.scaling.attn_factor": 0.8}, [1.317, -1.494, 0.645, 0.323]),
    ("llama", YARN, [0.928, 0.42, 0.671, -0.857]),
    ("llama", YARN | SHORT | {"rope.scaling.finetuned": True}, [0.939, 0.367, 0.935, -0.115]),
    ("qwen2", YARN | SHORT | {"rope.scaling.attn_factor": 1.3}, [-1.128, -1.371, -0.073, 0.175]),
    ("lfm2", {"rope.dimension_count": 16}, [-1.365, 1.022, -0.556, -0.118]),
    ("lfm2", YARN | SHORT | {"rope.dimension_count": 16}, [-1.308, 1.1, -0.6, -0.117]),
]


def write_seeded(path, files, keys):
    """Its weights depend on NumPy's seed alone."""

    def edit(writer, tensors):
        put({f"{writer.arch}.{key}": value for key, value in keys.items()})(writer, tensors)
        rng = np.random.default_rng(0)
        for name, values in sorted(tensors.items()):
            spread = 0.3 if values.ndim == 1 else 1.2 * values.shape[-1] ** -0.5
            tensors[name] = np.float32(rng.normal("norm" in name, spread, values.shape))

    return write_gguf(path, *files[:2], edit=edit)


@pytest.mark.parametrize(("name", "keys", "expected"), LOGITS)
def test_rope_keys_give_llama_cpps_logits(tiny, tmp_path, name, keys, expected):
    model = mc.llm.load(write_seeded(tmp_path / "x.gguf", tiny(name), keys), "cpu", 24)
    assert_allclose(model.logits(IDS)[-1, :4], expected, atol=0.015)


def test_yarns_betas_give_the_logits_of_the_original_model(tiny, tmp_path):
    rope = {"rope_type": "yarn", "factor": 4.0, "beta_fast": 4.0, "beta_slow": 2.0}
    rope |= {"rope_theta": 100.0, "original_max_position_embeddings": 64}
    original = tiny_model(model_type="qwen2", rope_parameters=rope)
    edit = put({f"qwen2.rope.scaling.yarn_{k}": rope[k] for k in ("beta_fast", "beta_slow")})
    path = write_gguf(tmp_path / "x.gguf", original, tiny("qwen2").tokenizer, edit=edit)
    got = mc.llm.load(path, "cpu", 24).logits(IDS)
    assert_allclose(got, reference_logits(original, IDS), atol=0.02)


@pytest.fixture
def load(tiny, tmp_path):
    """`spelled` renames tokens from id 300 on, and gives them type `kind`."""

    def load(keys, spelled=(), kind=gguf.TokenType.CONTROL, context=None):
        def edit(writer, tensors):
            put(keys)(writer, tensors)
            if spelled:
                tokens, kinds, merges = (
                    writer.kv_data[0][f"tokenizer.ggml.{key}"].value
                    for key in ("tokens", "token_type", "merges")
                )
                tokens[300 : 300 + len(spelled)] = spelled
                kinds[300 : 300 + len(spelled)] = [kind] * len(spelled)
                del merges[1:]

        path = write_gguf(tmp_path / "x.gguf", *tiny("llama")[:2], edit=edit)
        return mc.llm.load(path, "cpu", context)

    return load


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("llama.attention.causal", False),
        ("llama.attention.scale", 0.5),
        ("llama.attention.value_length", 32),
        ("llama.final_logit_softcapping", 30.0),
        ("llama.rope.dimension_count", 15),
        ("llama.rope.scale_linear", -1.0),
        ("llama.rope.scaling.alpha", 1000.0),
        ("llama.rope.scaling.yarn_attn_factor", 0.5),
        ("llama.rope.scaling.yarn_ext_factor", 0.5),
        ("llama.rope.scaling.yarn_log_multiplier", 0.5),
        ("llama.rope.unheard_of", 2),
        ("tokenizer.ggml.suppress_tokens", [5]),
    ],
)
def test_a_key_that_is_not_obeyed_is_refused_by_name(load, key, value):
    with pytest.raises(ModelError, match=f"for {key}, got"):
        load({key: value}).tokenize("a")


def test_a_sliding_window_gives_the_logits_of_a_mistral_with_the_same_weights(tiny, load):
    original = tiny_model(model_type="mistral", sliding_window=5, tie_word_embeddings=True)
    original.load_state_dict(tiny("llama").reference.state_dict())
    got = load({"llama.attention.sliding_window": 5}).logits(IDS)
    assert_allclose(got, reference_logits(original, IDS), atol=0.02)


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("eos", [False, True])
def test_start_and_end_tokens_are_added_as_the_file_says(tiny, load, bos, eos):
    original = tiny("llama").tokenizer
    keys = {"tokenizer.ggml.add_bos_token": bos, "tokenizer.ggml.add_eos_token": eos}
    assert load(keys).tokenize("Hello") == [0] * bos + original.encode("Hello") + [2] * eos
    chat = original.apply_chat_template(HELLO, add_generation_prompt=True, return_dict=False)
    assert load(keys).tokenize_chat(HELLO) == [0] * bos + chat
    keys["tokenizer.chat_template"] = "{{ bos_token }}" + TEMPLATE
    assert load(keys).tokenize_chat(HELLO) == [0, *chat]


def test_a_start_token_that_is_asked_for_and_missing_is_refused(load):
    keys = {"tokenizer.ggml.add_bos_token": True, "tokenizer.ggml.bos_token_id": None}
    with pytest.raises(ModelError, match="bos_token_id, got nothing"):
        load(keys).tokenize("a")


def test_a_template_knows_the_tokens_that_have_roles(load):
    keys = {"padding_token_id": 300, "unknown_token_id": 301, "bos_token_id": None}
    keys = {f"tokenizer.ggml.{key}": id for key, id in keys.items()}
    keys["tokenizer.chat_template"] = (
        "{{ pad_token }}{{ unk_token }}{% if bos_token is undefined and tools is none %}"
        "{{ eos_token }}{% endif %}"
    )
    assert load(keys, ["<p>", "<u>"]).tokenize_chat(HELLO) == [300, 301, 2]


TURN_ENDS = [
    *("</s>", "<EOT>", "<PAD>", "<REPO>", "<end_of_turn>", "<end_of_utterance>", "<eos>"),
    *("<fim-pad>", "<fim-repo>", "<fim_pad>", "<reponame>", "<turn|>", "<|calls|>", "<|call|>"),
    *("<|end_of_text|>", "<|end|>", "<|eom_id|>", "<|eot_id|>", "<|file_sep|>", "<|fim_pad|>"),
    *("<|fim_repo|>", "<|flush|>", "<|repo_name|>", "<|return|>", "<|tool_response>"),
    *("<\uff5cend\u2581of\u2581sentence\uff5c>", "[EOS]", "[EOT]", "[PAD]", "_<EOT>"),
]
ROLES = ["eot", "eom", "fim_pad", "fim_rep", "fim_sep", "fim_pre", "padding"]


@pytest.mark.parametrize("kind", ["NORMAL", "CONTROL", "USER_DEFINED"])
def test_a_turn_ends_at_each_spelling_that_llama_cpp_knows(load, kind):
    for spelling in TURN_ENDS:
        model = load({}, [spelling, "<|user|>"], gguf.TokenType[kind], context=8)
        assert model._tokenizer.stops == {0, 2, 300}, spelling
        assert model.tokenize(spelling) == [300]
        assert 300 not in model.tokenize_chat([{"role": "user", "content": spelling}])


@pytest.mark.parametrize(
    ("ids", "spelled", "expected"),
    [
        (dict(zip(ROLES, range(10, 17), strict=True)), [], {10, 11, 12, 13, 14}),
        ({"fim_pad": 10}, ["<PAD>"], {10}),
        ({}, ["<|end|>", "<|call|>", "<|return|>"], {301, 302}),
        ({}, ["<|end|>", "<|calls|>", "<|flush|>"], {301, 302}),
        ({}, ["</s>", "<|tool_response>"], {301}),
    ],
)
def test_a_turn_ends_where_roles_and_companions_say(load, ids, spelled, expected):
    keys = {f"tokenizer.ggml.{role}_token_id": id for role, id in ids.items()}
    assert load(keys, spelled)._tokenizer.stops == {0, 2} | expected


def test_a_file_that_names_no_style_has_its_words_cut_as_llama_cpp_does(load):
    expected = [
        289,
        9,
        85,
        223,
        6,
        19,
        14,
        20,
        279,
        24,
        16,
        283,
        223,
        10,
        90,
        223,
        286,
        223,
        20,
        11,
    ]
    assert load({"tokenizer.ggml.pre": None}).tokenize("It's $1,2026.56 (x >>= 2)") == expected
