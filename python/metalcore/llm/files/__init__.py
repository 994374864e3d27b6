"""Reads a model's files into one description, a `Checkpoint`."""
