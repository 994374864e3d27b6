"""Models from `transformers`, small and seeded or as published, each with its inputs."""

import pytest
import torch

tf = pytest.importorskip("transformers")

_TEXT = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}
_IMAGE = {**_TEXT, "image_size": 32, "patch_size": 8}
_SEQ2SEQ = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
_SEQ2SEQ |= {f"{part}_attention_heads": 2 for part in ("encoder", "decoder")}
_SEQ2SEQ |= {f"{part}_ffn_dim": 64 for part in ("encoder", "decoder")}


def text(batch=2, length=12):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, -3:] = 0
    return {"input_ids": torch.randint(3, 90, (batch, length)), "attention_mask": mask}


def images(batch=2):
    return {"pixel_values": torch.randn(batch, 3, 32, 32)}


def _pairs():
    return text() | {"decoder_input_ids": torch.randint(3, 90, (2, 5))}


def _of(name, inputs, head="Model", **sizes):
    return lambda: (getattr(tf, name + head)(getattr(tf, name + "Config")(**sizes)), inputs())


def _whisper():
    config = tf.WhisperConfig(**_SEQ2SEQ, num_mel_bins=16, max_source_positions=20)
    encoder = tf.models.whisper.modeling_whisper.WhisperEncoder(config)
    return encoder, {"input_features": torch.randn(2, 16, 40)}


_WORDS = {"vocab_size": 96, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
_DECODER = {**_TEXT, **_WORDS, "num_key_value_heads": 1}
_STAGES = {"hidden_sizes": [16, 32], "depths": [1, 1]}
FIVE = {
    "bert": _of("Bert", text, **_TEXT, **_WORDS),
    "gpt2": _of("GPT2", text, "LMHeadModel", n_embd=32, n_layer=1, n_head=2, **_WORDS),
    "vit": _of("ViT", images, "ForImageClassification", **_IMAGE),
    "resnet": _of("ResNet", images, "ForImageClassification", embedding_size=16, **_STAGES),
    "whisper": _whisper,
}
OTHERS = {
    "llama": _of("Llama", text, "ForCausalLM", **_DECODER),
    "gemma2": _of("Gemma2", text, "ForCausalLM", **_DECODER, head_dim=16, sliding_window=4),
    "mixtral": _of("Mixtral", text, "ForCausalLM", **_DECODER, num_local_experts=4),
    "t5": _of("T5", _pairs, d_model=32, d_kv=16, d_ff=64, num_layers=1, num_heads=2, **_WORDS),
    "bart": _of("Bart", _pairs, **_SEQ2SEQ, **_WORDS),
    "roberta": _of("Roberta", text, **_TEXT, **_WORDS),
    "mpnet": _of("MPNet", text, **_TEXT, **_WORDS),
    "deberta": _of("DebertaV2", text, **_TEXT, **_WORDS, relative_attention=True),
    "clip": _of("CLIPText", text, **_TEXT, **_WORDS),
    "dinov2": _of("Dinov2", images, **_IMAGE | {"image_size": 48}),
    "convnext": _of("ConvNext", images, num_stages=2, **_STAGES),
    "mobilenet": _of("MobileNetV2", images, depth_multiplier=0.25, initializer_range=0.3),
    "swin": _of(
        "Swin", images, image_size=32, embed_dim=16, depths=[2, 1], num_heads=[2, 2], window_size=4
    ),
    "segformer": _of(
        "Segformer",
        images,
        "ForSemanticSegmentation",
        num_encoder_blocks=2,
        sr_ratios=[2, 1],
        patch_sizes=[7, 3],
        strides=[4, 2],
        num_attention_heads=[1, 2],
        mlp_ratios=[2, 2],
        decoder_hidden_size=16,
        **_STAGES,
    ),
    "wav2vec2": _of(
        "Wav2Vec2",
        lambda: {"input_values": torch.randn(2, 400)},
        **_TEXT,
        conv_dim=[16, 16],
        conv_stride=[5, 2],
        conv_kernel=[10, 3],
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    ),
}


def small(name):
    """The model, in evaluation mode and with no weight left at 0 or 1, and its keywords."""
    torch.manual_seed(0)
    model, inputs = (FIVE | OTHERS)[name]()
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.is_floating_point():
                tensor += 0.05 * torch.randn_like(tensor)
    return model.eval(), inputs


_PUBLISHED = {
    "bert": ("BertModel", "google-bert/bert-base-uncased"),
    "gpt2": ("GPT2LMHeadModel", "openai-community/gpt2"),
    "vit": ("ViTForImageClassification", "google/vit-base-patch16-224"),
    "resnet": ("ResNetForImageClassification", "microsoft/resnet-50"),
    "whisper": ("WhisperModel", "openai/whisper-tiny"),
}


def real(name):
    """One of the five with its published weights, which it downloads, and its keywords."""
    kind, repository = _PUBLISHED[name]
    try:
        model = getattr(tf, kind).from_pretrained(repository, dtype=torch.float32)
    except OSError as absent:
        pytest.skip(f"{repository} cannot be fetched: {absent}")
    torch.manual_seed(0)
    if name == "whisper":
        return model.encoder, {"input_features": torch.randn(1, 80, 3000) / 2}
    if name in ("bert", "gpt2"):
        return model, text(2, 24)
    return model, {"pixel_values": torch.randn(1, 3, 224, 224)}
