"""Finds what Apple's Metal compiler would refuse, without a Mac. See docs/check.md."""

from metalcore.check.diagnostic import Diagnostic
from metalcore.check.run import VERSIONS, check, check_many

__all__ = ["VERSIONS", "Diagnostic", "check", "check_many"]
