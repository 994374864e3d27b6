"""PyTorch's models on our devices: `convert`, and the backend of `torch.compile`."""

from metalcore.integrations.torch.compiling import backend
from metalcore.integrations.torch.converting import convert
from metalcore.integrations.torch.graphs import UnsupportedOperationError

__all__ = ["UnsupportedOperationError", "backend", "convert"]
