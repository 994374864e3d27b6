"""How each primitive is differentiated and batched. Importing a module here adds its rows."""

from metalcore.transforms.rules import (  # noqa: F401
    elementwise,
    factors,
    folds,
    indexed,
    library,
    movement,
    special,
)
from metalcore.transforms.rules.table import READS, Rules, TapedNode, define, row_of

__all__ = ["READS", "Rules", "TapedNode", "define", "row_of"]
