"""The steps of a language model, one at a time. Activations are float32, and KV caches float16."""

from metalcore.llm.ops.attention import attention, kv_shift, qk_norm_rope, rope
from metalcore.llm.ops.products import Weights, dequantize, embed, matmul, matvec, quantize
from metalcore.llm.ops.rows import (
    add,
    add_rms_norm,
    argmax,
    gated_short_conv,
    multiply,
    rms_norm,
    short_conv,
    softmax,
    swiglu,
    to_half,
)

__all__ = [
    "Weights",
    "add",
    "add_rms_norm",
    "argmax",
    "attention",
    "dequantize",
    "embed",
    "gated_short_conv",
    "kv_shift",
    "matmul",
    "matvec",
    "multiply",
    "qk_norm_rope",
    "quantize",
    "rms_norm",
    "rope",
    "short_conv",
    "softmax",
    "swiglu",
    "to_half",
]
