"""A function in, a function out."""

from metalcore.transforms.batching import vmap
from metalcore.transforms.custom import custom_vjp
from metalcore.transforms.derivatives import grad, jvp, stop_gradient, value_and_grad, vjp
from metalcore.transforms.explanation import Plan, explain
from metalcore.transforms.exporting import Dynamic, Program, export, load_program
from metalcore.transforms.jitting import jit
from metalcore.transforms.kernel_operations import kernel_op
from metalcore.transforms.loops import checkpoint, scan

__all__ = [
    "Dynamic",
    "Plan",
    "Program",
    "checkpoint",
    "custom_vjp",
    "explain",
    "export",
    "grad",
    "jit",
    "jvp",
    "kernel_op",
    "load_program",
    "scan",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
