"""`metalcore.lib`, as far as scripts use `numpy.lib`."""

from types import SimpleNamespace

from metalcore.array.routines.signals import sliding_window_view

stride_tricks = SimpleNamespace(sliding_window_view=sliding_window_view)
