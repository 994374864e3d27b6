"""Optimisers, which update arrays in place from their gradients, after `torch.optim`."""

from metalcore.optim.clipping import clip_grad_norm, clip_grad_value
from metalcore.optim.methods import SGD, Adam, AdamW
from metalcore.optim.optimizer import Optimizer
from metalcore.optim.schedules import cosine_decay, exponential_decay, linear, step_decay, warmup

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Optimizer",
    "clip_grad_norm",
    "clip_grad_value",
    "cosine_decay",
    "exponential_decay",
    "linear",
    "step_decay",
    "warmup",
]
