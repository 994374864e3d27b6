"""`metalcore.lib`, as far as scripts use `numpy.lib`."""

from metalcore.array.routines.lib import scimath, stride_tricks

__all__ = ["scimath", "stride_tricks"]
