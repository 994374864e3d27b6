"""Models for the tests of metalcore.llm: made by `transformers`, and written by `gguf`."""

import copy
import json
import os
import subprocess
import sys

import gguf
import numpy as np
import pytest

from corpus import download

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"

TEXTS = [
    "",
    "Hello, world! It's 2026-12-25 and they've paid $1,234.56.",
    "  leading spaces,\ttabs\r\nCRLF\n\n\n and trailing   ",
    "Ça a été très naïf. Grüße aus Köln. Привет, мир! Ελλάδα.",
    "日本語のテキスト、中文文本,한국어 텍스트. مرحبا بالعالم. नमस्ते ١٢٣",
    "🙂👍🏽 👩‍👩‍👧‍👦 🇯🇵 ✨",
    "def f(x: int) -> str:\n    return f'{x!r:>10}'  # 100%\n\nfor (i = 0; i<n; ++i) { a[i] >>= 2; }",
    "<|im_start|>user\nhi<|im_end|>\n<|endoftext|>",
]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
VOCABULARY = 333

_LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_STRETCHED = {"rope_theta": 100.0, "original_max_position_embeddings": 256}
TINY = {
    "llama": {"model_type": "llama", "tie_word_embeddings": True},
    "llama3": {
        "model_type": "llama",
        "attention_bias": True,
        "rope_parameters": _LLAMA3 | _STRETCHED,
    },
    "qwen2": {"model_type": "qwen2"},
    "qwen3": {"model_type": "qwen3", "num_attention_heads": 4},
    "qwen3-yarn": {
        "model_type": "qwen3",
        "rope_parameters": {"rope_type": "yarn", "factor": 4.0} | _STRETCHED,
    },
    "lfm2": {
        "model_type": "lfm2",
        "num_hidden_layers": 3,
        "layer_types": ["conv", "full_attention", "conv"],
        "block_multiple_of": 32,
    },
}
_SLIDING = {"sliding_window": 5, "head_dim": 40}
_EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 96}
_LONG = {"rope_type": "longrope", "rope_theta": 100.0, "partial_rotary_factor": 0.6}
_LONG |= {"short_factor": [*np.linspace(1, 2, 12)], "long_factor": [*np.linspace(1, 9, 12)]}
# `write_gguf` does not know these.
CONVERTED = {
    "mistral": {"model_type": "mistral", "sliding_window": None},
    "mistral-window": {"model_type": "mistral", **_SLIDING},
    "gemma2": {
        **{"model_type": "gemma2", "query_pre_attn_scalar": 40, **_SLIDING},
        **{"attn_logit_softcapping": 1.5, "final_logit_softcapping": 3.0},
    },
    "gemma3": {
        **{"model_type": "gemma3_text", "query_pre_attn_scalar": 40, **_SLIDING},
        **{"num_hidden_layers": 6, "final_logit_softcapping": 3.0},
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1000.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        },
    },
    "phi3": {"model_type": "phi3", "sliding_window": 5, "original_max_position_embeddings": 1024},
    "phi4": {
        "model_type": "phi3",
        "rope_parameters": _LONG,
        "original_max_position_embeddings": 32,
    },
    "smollm3": {"model_type": "smollm3", "num_hidden_layers": 4},
    "gpt2": {"model_type": "gpt2", "n_ctx": 1024},
    "qwen3-moe": {"model_type": "qwen3_moe", "head_dim": 40, "norm_topk_prob": True, **_EXPERTS},
    "lfm2-moe": {
        **{"model_type": "lfm2_moe", "num_hidden_layers": 3, "num_dense_layers": 1, **_EXPERTS},
        "layer_types": ["conv", "full_attention", "conv"],
    },
    "gpt-oss": {
        **{"model_type": "gpt_oss", "num_local_experts": 6, "num_experts_per_tok": 2, **_SLIDING},
        "rope_parameters": {"rope_type": "yarn", "factor": 4.0, "truncate": False} | _STRETCHED,
    },
}


def real_folder(name=REAL):
    import huggingface_hub

    files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json"]
    try:
        return huggingface_hub.snapshot_download(name, allow_patterns=files)
    except Exception as error:
        pytest.skip(f"could not download {name}: {error}")


def tiny_tokenizer():
    import tokenizers
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    pipeline = tokenizers.Tokenizer(tokenizers.models.BPE())
    pipeline.pre_tokenizer = ByteLevel(add_prefix_space=False)
    pipeline.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=ByteLevel.alphabet(),
        show_progress=False,
    )
    pipeline.train_from_iterator(TEXTS[:3] + TEXTS[6:7], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=pipeline,
        bos_token="<|endoftext|>",
        eos_token="<|im_end|>",
        chat_template=TEMPLATE,
    )


def tiny_model(**options):
    import torch
    import transformers

    sizes = {"vocab_size": VOCABULARY, "hidden_size": 160, "intermediate_size": 96}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"max_position_embeddings": 1024, "bos_token_id": 0, "eos_token_id": 2}
    if options["model_type"] == "qwen3":
        sizes |= {"head_dim": 40, "hidden_size": 96}
    config = transformers.AutoConfig.for_model(**copy.deepcopy(sizes | options), pad_token_id=None)
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager"
    ).eval()
    torch.manual_seed(0)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.ndim == 1:
                is_gain = ("norm" in name or "ln_" in name) and "gemma" not in config.model_type
                parameter.normal_(float(is_gain), 0.3)
            else:
                parameter.normal_(0, parameter.shape[-1] ** -0.5)
        for name, buffer in model.named_buffers():
            if name.endswith("expert_bias"):
                buffer.normal_(0, 0.3)
        for name, parameter in model.named_parameters():
            if name.endswith("gate_up_proj_bias"):
                parameter.normal_(0, 4)  # Some values reach gpt-oss's clamp.
        model.lm_head.weight[:3] *= 0.01  # Greedy text never ends.
    return model


def reference_logits(model, ids):
    import torch

    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0].float().numpy()


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def mean_divergence(expected, got):
    p, q = log_softmax(expected), log_softmax(got)
    return (np.exp(p) * (p - q)).sum(-1).mean()


def add_vocabulary(writer, tokenizer, pre):
    described = json.loads(tokenizer.backend_tokenizer.to_str())
    special = {token["id"] for token in described["added_tokens"]}
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[id in special] for id in range(len(tokens))])
    writer.add_token_merges([" ".join(pair) for pair in described["model"]["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)


_CONVERT = """
import sys
from pathlib import Path
import conversion, gguf
from conversion.base import ModelBase, TextModel
for folder, out in zip(map(Path, sys.argv[3::2]), map(Path, sys.argv[4::2])):
    kind = conversion.get_model_class(ModelBase.load_hparams(folder, False)["architectures"][0])
    if sys.argv[2] == "False":
        kind.get_vocab_base_pre = lambda *_: "gpt-2"
        kind.set_vocab = TextModel._set_vocab_gpt2
    kind(folder, gguf.LlamaFileType[sys.argv[1]], out, eager=True).write()
"""


def convert(pairs, format="ALL_F32", own_tokenizer=False):
    """Has llama.cpp's converter make a GGUF file of each folder. It knows only published
    tokenizers, so by default it is told that they are of GPT-2's kind."""
    try:
        root = download.fetch_converter()
    except download.Unavailable as error:
        pytest.skip(str(error))
    paths = [str(path) for pair in pairs for path in pair]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(root), str(root / "gguf-py")])}
    command = [sys.executable, "-c", _CONVERT, format, str(own_tokenizer), *paths]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def gguf_tensors(model):
    """Named and laid out as llama.cpp's converter does it."""
    config = model.config
    (arch,) = (arch for arch, name in gguf.MODEL_ARCH_NAMES.items() if name == config.model_type)
    names = gguf.get_tensor_name_map(arch, config.num_hidden_layers)
    tensors = {}
    for name, parameter in model.named_parameters():
        values = parameter.detach().float().numpy().squeeze()
        if config.model_type == "llama" and ("q_proj" in name or "k_proj" in name):
            halves = values.reshape(-1, 2, config.head_dim // 2, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        name = name.replace("embedding_norm", "token_embd_norm")
        known = names.get_name(name, try_suffixes=(".weight", ".bias"))
        tensors[known or name.removeprefix("model.")] = np.ascontiguousarray(values)
    if config.rope_parameters["rope_type"] == "llama3":
        pairs = config.head_dim // 2
        plain = config.rope_parameters["rope_theta"] ** (-np.arange(pairs) / pairs)
        tensors["rope_freqs.weight"] = np.float32(plain / model.model.rotary_emb.inv_freq.numpy())
    return tensors


def put(values):
    """An `edit` that sets keys, or for `None` removes them."""

    def edit(writer, tensors):
        for key, value in values.items():
            if value is None:
                del writer.kv_data[0][key]
            elif type(value) is int:
                writer.kv_data[0][key] = gguf.GGUFValue(value, gguf.GGUFValueType.UINT32)
            else:
                writer.kv_data[0][key] = gguf.GGUFValue(value, gguf.GGUFValueType.get_type(value))

    return edit


def change_json(path, **values):
    """Sets keys, or for `...` removes them."""
    changed = json.loads(path.read_text("utf-8")) | values
    path.write_text(json.dumps({k: v for k, v in changed.items() if v is not ...}), "utf-8")


def write_gguf(path, model, tokenizer, format="F32", pre="gpt-2", edit=None, **options):
    """`format` may be a function of a matrix's name. `edit` changes the writer and the tensors."""
    config, rope, tensors = model.config, model.config.rope_parameters, gguf_tensors(model)
    writer = gguf.GGUFWriter(path, config.model_type, **options)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(len(tensors["blk.0.ffn_up.weight"]))
    writer.add_head_count(config.num_attention_heads)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(rope["factor"])
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if config.model_type == "qwen3":
        writer.add_key_length(config.head_dim)
        writer.add_value_length(config.head_dim)
    if config.model_type == "lfm2":
        writer.add_head_count_kv(
            [config.num_key_value_heads * (t != "conv") for t in config.layer_types]
        )
        writer.add_layer_norm_rms_eps(config.norm_eps)
        writer.add_shortconv_l_cache(config.conv_L_cache)
    else:
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    add_vocabulary(writer, tokenizer, pre)
    if edit:
        edit(writer, tensors)
    for name, values in tensors.items():
        is_matrix = values.ndim == 2 and not name.endswith("conv.conv.weight")
        chosen = (format(name) if callable(format) else format) if is_matrix else "F32"
        kind = gguf.GGMLQuantizationType[chosen]
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
