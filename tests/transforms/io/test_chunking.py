from sihd.transforms.io.chunking import chunks


def test_chunks_keep_to_both_limits_and_a_large_item_stands_alone():
    assert list(chunks([9, 2, 3, 1, 1, 1, 1, 7], int, limit=5, most=3)) == [[9], [2, 3], [1, 1, 1], [1], [7]]
    assert list(chunks([], int, limit=5)) == []
