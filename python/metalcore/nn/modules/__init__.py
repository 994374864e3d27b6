"""Layers that hold their weights, with the names and state dicts of `torch.nn`."""
