"""The error for a model that cannot be used."""

from metalcore.runtime import Error

__all__ = ["ModelError"]


class ModelError(Error, ValueError):
    """A model's files are damaged, disagree with each other, or need what is not supported."""
