import csv
import io
import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from corpus.reporting.tables import write_csv, write_json

EDGE_CASES = pa.table(
    {
        "text": ["=1+1", 'a "b",\rc', "é", None],
        "number": [0.0, -0.0, float("nan"), None],
        "sum": [Decimal(3), Decimal(-1), Decimal(3), None],
        "flag": [True, False, True, None],
        "marks": [["accent", "a,b"], [], ["accent"], None],
        "nested": [{"a": 1}, {"a": None}, {"a": 1}, None],
        "day": [date(2020, 1, 2)] * 3 + [None],
        "name": pa.array(["x", "@y", "x", None]).dictionary_encode(),
        "nothing": [None] * 4,
    }
)


@pytest.mark.parametrize(
    ("write", "read"),
    [(write_csv, lambda text: list(csv.DictReader(io.StringIO(text)))), (write_json, json.loads)],
)
@pytest.mark.parametrize("table", [EDGE_CASES, EDGE_CASES.select(["flag"])])
def test_many_rows_are_written_as_few_are(write, read, table):
    few, many = io.StringIO(), io.StringIO()

    write(table, few)
    write(pa.concat_tables([table] * 600).combine_chunks(), many)

    assert len(read(few.getvalue())) == 4
    assert repr(read(many.getvalue())) == repr(read(few.getvalue()) * 600)


@pytest.mark.parametrize("write", [write_csv, write_json])
def test_a_list_of_rows_is_written_like_an_arrow_table(write):
    from_list, from_table = io.StringIO(), io.StringIO()

    write(EDGE_CASES.to_pylist(), from_list)
    write(EDGE_CASES, from_table)

    assert from_list.getvalue() == from_table.getvalue()


def test_csv_quotes_text_and_guards_formulas():
    out = io.StringIO()

    write_csv(EDGE_CASES.select(["text"]), out)

    assert out.getvalue() == 'text\n\'=1+1\n"a ""b"",\nc"\né\n""\n'
