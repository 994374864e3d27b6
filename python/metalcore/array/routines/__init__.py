"""NumPy's functions that are short compositions of the others, and so fuse and differentiate."""
