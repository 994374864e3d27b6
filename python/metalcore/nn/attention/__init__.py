"""Attention that stores no matrix of scores: over arrays, or over a paged cache."""

from metalcore.nn.attention.dense import DenseAttention, scaled_dot_product_attention, with_log_sums
from metalcore.nn.attention.paged import PagedAttention, paged_attention
from metalcore.nn.attention.pages import Batch, Pages, write_pages

__all__ = [
    "Batch",
    "DenseAttention",
    "PagedAttention",
    "Pages",
    "paged_attention",
    "scaled_dot_product_attention",
    "with_log_sums",
    "write_pages",
]
