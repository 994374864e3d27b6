"""Adapters for other packages: `prismo`, `fdtd` and `dask`. Each module imports its package."""

__all__: list[str] = []
