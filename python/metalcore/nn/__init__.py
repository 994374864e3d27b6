"""Forward operations and modules for neural networks, after `torch.nn.functional` and `torch.nn`."""

from metalcore.nn.activations import elu, gelu, leaky_relu, relu, relu6, sigmoid, silu, swish, tanh
from metalcore.nn.attention import scaled_dot_product_attention
from metalcore.nn.convolution import conv2d
from metalcore.nn.dense import linear
from metalcore.nn.lookup import embedding
from metalcore.nn.noise import dropout
from metalcore.nn.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "conv2d",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "leaky_relu",
    "linear",
    "max_pool2d",
    "relu",
    "relu6",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "swish",
    "tanh",
]
