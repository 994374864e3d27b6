"""The keys of a Hugging Face folder, against `transformers` on the same folder."""

import json
import shutil

import pytest
from numpy.testing import assert_allclose

import metalcore as mc
from llm_models import change_json, reference_logits
from metalcore.llm import ModelError

transformers = pytest.importorskip("transformers")

IDS = list(range(40, 64))
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0}
WINDOW = {"sliding_window": 4, "layer_types": ...}
SHORT = YARN | {"original_max_position_embeddings": 64}


@pytest.fixture
def changed(tiny, tmp_path):
    def change(name, file="config.json", **values):
        folder = shutil.copytree(tiny(name).folder, tmp_path / "copy")
        change_json(folder / file, **values)
        return folder

    return change


def rope(values, **others):
    return "qwen2", {"rope_parameters": values, **others}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        rope(YARN),
        rope(SHORT | {"factor": None}),
        rope(SHORT | {"attention_factor": 0.8, "mscale": 3.0, "mscale_all_dim": 0.5}),
        rope(SHORT | {"mscale": 3.0, "mscale_all_dim": 0.5}),
        rope(SHORT | {"mscale": 3.0}),
        rope(SHORT | {"beta_fast": 4.0, "beta_slow": 2.0}),
        rope(SHORT | {"beta_fast": 4.0, "beta_slow": 2.0, "truncate": False}),
        rope(SHORT | {"beta_fast": 0, "beta_slow": None}),
        rope(SHORT, original_max_position_embeddings=16),
        rope(SHORT, attention_factor=0.5, beta_fast=2, partial_rotary_factor=1.0),
        rope(..., rope_theta=50.0, rope_scaling={"type": "linear", "factor": 4.0}),
        rope(SHORT | {"attention_factor": 0.8}, rope_scaling=YARN),
        ("qwen2", {"sliding_window": 4, "hidden_act": "swish"}),
        ("llama", {"sliding_window": 24, "rms_norm_eps": ..., "norm_eps": 0.5}),
        ("lfm2", {"rms_norm_eps": 0.5, "rope_parameters": ...}),
        ("lfm2", {"norm_eps": ..., "conv_L_cache": ...}),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 1, **WINDOW}),
        ("smollm3", {"use_sliding_window": True, "no_rope_layers": [0, 1, 1, 0], **WINDOW}),
        ("gemma3", {"query_pre_attn_scalar": 9, "sliding_window_pattern": 2, **WINDOW}),
        ("gemma3", {"rope_parameters": ..., "rope_scaling": YARN, "rope_local_base_freq": 30}),
        ("gpt-oss", {"rope_parameters": ..., **WINDOW}),
        ("qwen3-moe", {"norm_topk_prob": False}),
        ("lfm2-moe", {"norm_topk_prob": False, "routed_scaling_factor": 2.5}),
    ],
)
def test_keys_give_the_logits_of_transformers(changed, name, values):
    folder = changed(name, **values)
    original = transformers.AutoModelForCausalLM.from_pretrained(folder)
    got = mc.llm.load(folder, "cpu", 24).logits(IDS)
    assert_allclose(got, reference_logits(original, IDS), atol=0.02)


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor, got 0.5"),
        (*rope(YARN | {"partial_rotary_factor": 0.5}), "partial_rotary_factor, got 0.5"),
        (*rope({"full_attention": YARN}), "all layers for rope_parameters"),
        (*rope(YARN, rope_scaling={"type": "linear", "factor": 2}), "100.0, for rope_scaling"),
        ("llama", {"is_causal": False}, "is_causal"),
        ("llama", {"mlp_bias": True}, "mlp_bias"),
        ("llama", {"attention_bias": True}, "attention_bias, got True"),
        ("llama3", {"attention_bias": False}, "attention_bias, got False"),
        ("llama", {"sliding_window": 23}, "at most 23, which the model was made for"),
        ("llama", {"per_layer_config": {"0": {"rms_norm_eps": 1}}}, "per_layer_config"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("gpt-oss", {"swiglu_limit": 5.0}, "swiglu_limit"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("qwen3-moe", {"num_experts_per_tok": 7}, "from 1 to 6 for num_experts_per_tok"),
        ("lfm2", {"conv_bias": True}, "conv_bias"),
        ("lfm2", {"tie_embedding": False}, "lm_head.weight, got none"),
    ],
)
def test_a_key_that_is_not_obeyed_is_refused_by_name(changed, name, values, words):
    with pytest.raises(ModelError, match=words):
        mc.llm.load(changed(name, **values), "cpu", 24)


NAMES = ["bos", "eos", "unk", "sep", "pad", "cls", "mask", "image", "tool"]
VARIABLES = [*(f"{name}_token" for name in NAMES), "tools", "documents", "add_generation_prompt"]
REVEALING = "".join(f"{{{{ {v} is defined }}}} {{{{ {v} }}}}\n" for v in VARIABLES) + (
    "{% for m in messages %}{{ m | tojson(sort_keys=True) }}{% endfor %}"
)
MESSAGES = [{"role": "user", "content": "Héllo"}, {"role": "assistant", "content": "Hi"}]


def assert_same_tokens(folder, messages=MESSAGES):
    original = transformers.AutoTokenizer.from_pretrained(folder)
    model = mc.llm.load(folder, "cpu", 8)
    for text in ("", "Hello <new>  world<|im_end|>"):
        assert model.tokenize(text) == original.encode(text)
    expected = original.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    assert model.tokenize_chat(messages) == expected


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"bos_token": None},
        {"pad_token": "<|im_start|>", "unk_token": "<new>", "image_token": "<|im_end|>"},
        {"mask_token": {"__type": "AddedToken", "content": "<|im_start|>"}},
        {"extra_special_tokens": {"tool_token": "<|im_start|>"}},
        {"additional_special_tokens": ["<new>"]},
        {"added_tokens_decoder": {"333": {"content": "<new>", "rstrip": True, "special": False}}},
        {"tokenizer_class": "GPT2Tokenizer", "eos_token": ...},
        {"add_bos_token": True, "add_eos_token": True},
    ],
)
def test_a_template_gets_the_variables_that_transformers_gives(changed, values):
    folder = changed("llama", "tokenizer_config.json", **values)
    (folder / "chat_template.jinja").write_text(REVEALING)
    assert_same_tokens(folder)


def test_messages_are_tidied_as_transformers_tidies_them(changed):
    pytest.importorskip("transformers", "5.27")
    folder = changed("llama", "tokenizer_config.json")
    (folder / "chat_template.jinja").write_text(REVEALING)
    assert_same_tokens(folder, [MESSAGES[0] | {"name": None}, MESSAGES[1] | {"reasoning": "So"}])


@pytest.mark.parametrize("values", [{}, {"added_tokens_decoder": {}}])
def test_an_older_folder_names_its_tokens_in_another_file(changed, values):
    folder = changed("llama", "tokenizer_config.json", **values)
    named = {"bos_token": {"content": "<|im_start|>"}, "sep_token": "<|im_end|>"}
    (folder / "special_tokens_map.json").write_text(json.dumps(named))
    (folder / "chat_template.jinja").write_text(REVEALING)
    assert_same_tokens(folder)


@pytest.mark.parametrize(
    "form", ["<|endoftext|> $A", "$A <|im_end|>", "<|im_start|> <|endoftext|> $A <|im_end|>"]
)
def test_a_text_gets_the_tokenizers_start_and_end_and_a_chat_does_not(changed, form):
    from tokenizers import Tokenizer, processors

    path = changed("llama") / "tokenizer.json"
    pipeline = Tokenizer.from_file(str(path))
    special = [(pipeline.id_to_token(id), id) for id in range(3)]
    pipeline.post_processor = processors.TemplateProcessing(form, special_tokens=special)
    pipeline.save(str(path))
    assert_same_tokens(path.parent)


def test_a_turn_ends_at_each_end_token_of_the_folder(changed):
    folder = changed("llama", eos_token_id=[10, 11])
    change_json(folder / "generation_config.json", eos_token_id=12)
    assert mc.llm.load(folder, "cpu", 8)._tokenizer.stops == {0, 2, 10, 11, 12}
    change_json(folder / "generation_config.json", eos_token_id="12")
    with pytest.raises(ModelError, match="eos_token_id, got '12'"):
        mc.llm.load(folder, "cpu", 8).tokenize("a")
