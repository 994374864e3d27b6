"""A function in, a function out."""

from metalcore.transforms.explanation import Plan, explain
from metalcore.transforms.jitting import jit

__all__ = ["Plan", "explain", "jit"]
