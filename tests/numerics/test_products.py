"""The likelihoods' own matrix products beside NumPy's."""

import numpy as np
import pytest

from jsdm.numerics.products import _multiply

SHAPES = [(1, 1, 1), (5, 0, 3), (4, 3, 0), (24, 7, 32), (13, 40, 9), (7, 5, 17), (50, 33, 70), (9, 2, 95)]


@pytest.mark.parametrize(("rows", "inner", "columns"), SHAPES)
@pytest.mark.parametrize(("order", "dtype"), [("C", np.float32), ("F", np.float32), ("C", np.float64)])
def test_products_are_exact_for_whole_numbers_and_stay_in_bounds(rows, inner, columns, order, dtype):
    rng = np.random.default_rng(0)
    first = rng.integers(-9, 10, (rows, inner)).astype(np.float32, order=order)
    second = rng.integers(-9, 10, (inner, columns)).astype(np.float32)
    room = np.full(rows * columns + 80, 7, dtype)
    out = room[40:-40].reshape(rows, columns)
    _multiply(first, second, out)
    np.testing.assert_array_equal(out, first @ second + (7 if dtype is np.float64 else 0))
    assert (room[:40] == 7).all()
    assert (room[-40:] == 7).all()
