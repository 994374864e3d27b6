"""The differential harness: the same work on a device and by an outside oracle, compared.

| Module | Job |
|---|---|
| `operands` | Host data, and awkward layouts of it on a device |
| `comparison` | Results against the oracle's |
| `devices` | What a device ran, and a device with other features |
| `derivatives` | A function's vjp, jvp and vmap against PyTorch's |
| `expressions` | MSL expressions as functions of arrays |
| `programs`, `torch_arrays` | Random programs, and NumPy's views on PyTorch to differentiate them |
"""
