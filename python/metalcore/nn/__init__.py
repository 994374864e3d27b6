"""Operations and modules for neural networks, after `torch.nn.functional` and `torch.nn`."""

from metalcore.nn import rules  # noqa: F401
from metalcore.nn.activations import (
    elu,
    gelu,
    glu,
    hardswish,
    leaky_relu,
    relu,
    relu6,
    sigmoid,
    silu,
    softplus,
    swish,
    tanh,
)
from metalcore.nn.attention import scaled_dot_product_attention
from metalcore.nn.convolution import conv2d
from metalcore.nn.convolution.ranks import (
    conv1d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from metalcore.nn.dense import linear
from metalcore.nn.group_normalization import group_norm, instance_norm, normalize
from metalcore.nn.lookup import embedding
from metalcore.nn.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    l1_loss,
    mse_loss,
    nll_loss,
)
from metalcore.nn.modules.base import Module, Sequential
from metalcore.nn.modules.containers import ModuleDict, ModuleList
from metalcore.nn.modules.convolving import (
    Conv1d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
)
from metalcore.nn.modules.fusion import FusedConv2d, fuse
from metalcore.nn.modules.multihead import MultiheadAttention
from metalcore.nn.modules.normalizing import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    LayerNorm,
    RMSNorm,
)
from metalcore.nn.modules.recurrent import GRU, LSTM
from metalcore.nn.modules.stateless import (
    ELU,
    GELU,
    AdaptiveAvgPool2d,
    AvgPool2d,
    Dropout,
    Flatten,
    Identity,
    LeakyReLU,
    MaxPool2d,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
)
from metalcore.nn.modules.weighted import Conv2d, Embedding, Linear
from metalcore.nn.noise import dropout
from metalcore.nn.normalization import batch_norm, layer_norm, rms_norm
from metalcore.nn.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from metalcore.nn.pooling_ranks import (
    adaptive_avg_pool1d,
    adaptive_avg_pool3d,
    avg_pool1d,
    avg_pool3d,
    max_pool1d,
    max_pool3d,
)
from metalcore.nn.resizing import interpolate, pad
from metalcore.nn.selection import topk
from metalcore.nn.softmax import log_softmax, softmax
from metalcore.nn.training import value_and_grad

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "LSTM",
    "AdaptiveAvgPool2d",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Dropout",
    "Embedding",
    "Flatten",
    "FusedConv2d",
    "GroupNorm",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
    "RMSNorm",
    "ReLU",
    "ReLU6",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "fuse",
    "gelu",
    "glu",
    "group_norm",
    "hardswish",
    "instance_norm",
    "interpolate",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mse_loss",
    "nll_loss",
    "normalize",
    "pad",
    "relu",
    "relu6",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "swish",
    "tanh",
    "topk",
    "value_and_grad",
]
