"""The tensor graph: its dtypes, layouts and primitives. The nodes themselves live in the core."""
