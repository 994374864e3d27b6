"""Writes a function of arrays to a file that runs with no Python, and loads one."""

from metalcore.transforms.exporting.loading import Program, load_program
from metalcore.transforms.exporting.sizes import Dynamic
from metalcore.transforms.exporting.writing import export

__all__ = ["Dynamic", "Program", "export", "load_program"]
