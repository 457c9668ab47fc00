import pyarrow as pa

from corpus.learning.rules.table import EncodedColumn


def test_batches_of_a_column_join_as_one():
    parts = [["b", None], [None, None], ["a", "c", "b"]]

    joined = EncodedColumn.concatenate(
        [EncodedColumn.from_arrow(pa.array(p, pa.string())) for p in parts]
    )

    assert [joined.get_value(code) for code in joined.codes] == [v for part in parts for v in part]
