import numpy as np

from sihd.algorithms.numeric.precision import bounded, gaps, held_columns, narrowed, narrowed_gaps, read_only


def test_a_column_is_held_if_float32_prints_as_it_was_written():
    rng = np.random.default_rng(0)
    cells = np.array([float(f"{rng.uniform(-9, 9):.{rng.integers(10)}f}e{rng.integers(-9, 6)}") for _ in range(2000)])
    printed = cells.astype(np.float32).astype(str).astype(float)
    held = held_columns(read_only(cells[None]), np.ones(len(cells), bool))
    assert held.tolist() == ((printed == cells) | (cells.astype(np.float32) == cells)).tolist() and not held.all()


def test_narrowed_gaps_are_the_three_steps_in_one():
    values, offset = np.array([[1e9 + 20, 0.1 + 0.2, 1e300, np.nan, -1e300]]), np.array([1e9, 0.3, 0, 5, 1e30])
    expected = narrowed(gaps(bounded(values), offset))
    np.testing.assert_array_equal(narrowed_gaps(read_only(values), offset), expected, strict=True)
