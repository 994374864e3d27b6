"""Many sequences on one engine: their pages, their steps, and the draws of their tokens."""
