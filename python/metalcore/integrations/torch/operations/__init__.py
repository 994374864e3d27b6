"""The table from ATen's operations to our functions. Each module adds a family of rows."""

from metalcore.integrations.torch.operations import (  # noqa: F401
    creation,
    elementwise,
    folds,
    indexed,
    layers,
    movement,
    sampling,
    windows,
)
from metalcore.integrations.torch.operations.table import Translation, row_of

__all__ = ["Translation", "row_of"]
