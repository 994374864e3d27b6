"""The derivatives and batching of the network primitives. Importing a module adds its rows."""

from metalcore.nn.rules import activations, attention, convolution, pooling  # noqa: F401
