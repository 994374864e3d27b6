import random

import pytest

from metalcore import zk
from zk.oracle import random_values


def test_a_product_with_empty_long_and_repeated_rows(device, field):
    pick, p = random.Random(0), field.modulus
    rows = [1] * 4200 + [3] * 65 + [4] * 64 + [6]
    pick.shuffle(rows)
    columns = pick.choices(range(50), k=len(rows))
    values, vector, expected = random_values(p, len(rows)), random_values(p, 50, seed=1), [0] * 8
    for value, row, column in zip(values, rows, columns, strict=True):
        expected[row] = (expected[row] + value * vector[column]) % p
    matrix = zk.SparseMatrix(field.array(values), rows, columns, (8, 50))
    assert (matrix @ field.array(vector)).tolist() == expected


@pytest.mark.parametrize("shape", [(0, 0), (2, 0), (0, 2), (2, 2)])
def test_a_matrix_with_no_values(device, shape):
    field = zk.goldilocks
    matrix = zk.SparseMatrix(field.zeros(0), [], [], shape)
    assert (matrix @ field.array([1] * shape[1])).tolist() == [0] * shape[0]


@pytest.mark.devices("cpu")
def test_bad_input(device):
    one = zk.goldilocks.array([1])
    for rows, columns, message in [
        ([2], [0], "rows from 0 to below 2, got 2"),
        ([0], [-1], "columns from 0 to below 3, got -1"),
        ([0, 1], [0], "a row for each of 1 values, got 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            zk.SparseMatrix(one, rows, columns, (2, 3))
    with pytest.raises(TypeError, match="rows as a sequence of integers"):
        zk.SparseMatrix(one, [0.0], [0], (2, 3))
    with pytest.raises(ValueError, match="@: expected equal lengths, got 3 and 1"):
        zk.SparseMatrix(one, [0], [0], (2, 3)) @ one
