"""The errors for a model or a prompt that cannot be used."""

from metalcore.runtime import Error

__all__ = ["ModelError"]


class ModelError(Error, ValueError):
    """A model's files are damaged, disagree with each other, or need what is not supported."""


class ContextError(ValueError):
    """A prompt is longer than the context."""


def not_finite(largest_logit: float) -> ModelError:
    return ModelError(
        f"generate: expected finite logits, got {largest_logit}. The weights are damaged, or the "
        "model's values do not fit in float16."
    )
