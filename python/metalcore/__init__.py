"""Write a Metal kernel once; run it on an Apple GPU, any CPU or an NVIDIA GPU."""

from metalcore.runtime import *  # noqa: F403

__version__ = "0.1.0"
