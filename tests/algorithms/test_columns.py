import numpy as np

from sihd.algorithms.columns import MAX_CATEGORIES, align, indicator, union

NAN = np.nan


def test_sources_are_matched_by_name_in_any_letter_case():
    first, second = ("Load", indicator("Mode", "idle"), "speed"), ("load", indicator("mode", "run"), "temp")
    columns = union([second, first])
    assert columns == union([first, second]) == ("Load", first[1], second[1], "speed", "temp")
    np.testing.assert_array_equal(align(np.array([5.0, 1, 7]), second, columns), [5, 0, 1, NAN, 7])


def test_names_that_stand_side_by_side_stay_apart():
    columns = union([("T", "t"), ("t",)])
    assert columns == ("T", "t")
    np.testing.assert_array_equal(align(np.array([1.0]), ("t",), columns), [NAN, 1])


def test_only_the_commonest_categories_are_kept():
    layouts = [(indicator("city", "zurich"), indicator("city", str(place)), "x") for place in range(200)]
    columns = union(layouts)
    assert len(columns) == MAX_CATEGORIES + 1
    assert {indicator("city", "zurich"), "x"} < set(columns)
