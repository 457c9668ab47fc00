import csv
import io
import random
import subprocess
import sys

import pytest

from corpus.errors import FormatError
from corpus.formats.common.delimited import read_rows, read_table

CLEAN = 'note_id,onset_sec,name\nn1,1.5,"Dvořák, A."\nn2,2.125,\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        "Note ID;Onset Sec;NAME\nn1;1,5;Dvořák, A.\nn2;2,125;\n".encode(),
        "sep=|\nnoteId| onset-sec |name\nn1|1.5|Dvořák, A.\nn2|2.125".encode(),
        "Notes, 24\t\t\n\nnote_id\tonset_sec\tname\nn1\t1.5\tDvořák, A.\n\t\t\nn2\t2.125".encode(),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(content):
    table = read_table(content, ["note_id", ("time", "onset_sec")])

    rows = [
        (row.get_text("note_id"), row.parse_number("onset_sec"), row.get_text("name"))
        for row in table
    ]

    assert rows == [("n1", 1.5, "Dvořák, A."), ("n2", 2.125, "")]


@pytest.mark.parametrize(
    "text",
    [
        "0.5\t1.5\tdb,4/4\n2.125\t3\tb\n",
        "0,5\t1,5\tdb,4/4\n2,125\t3\tb\n",
        "Beats of take 2\n\nstart;end;label\n0,5;1,5;db,4/4\n2,125;3;b\n",
        '0.5,1.5,"db,4/4"\n2.125,3,b\n',
        "0.5  1.5 db,4/4\n2.125 3 b",
    ],
)
def test_rows_without_a_header(text):
    rows = [
        (row.parse_number(0), row.parse_number(1), row.get_text(2))
        for row in read_rows(text.encode())
    ]

    assert rows == [(0.5, 1.5, "db,4/4"), (2.125, 3, "b")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nid,time\na,1\nb,soon\n", "line 5: time is 'soon'"),
        ("id,time\na,nan\n", "line 2: time is 'nan'"),
        ('id,time\na,"1,234"\n', "line 2: '1,234' may be 1.234 or 1234"),
        ('id,time\na,1\n"b,2\nc,3\n', "line 3: a quotation mark"),
        ("id,tiem\na,1\n", "line 1: no header row has a column time"),
        ("id,time,Time\na,1,2\n", "2 columns are named 'time'"),
    ],
)
def test_faults_name_their_line_and_cause(text, message):
    with pytest.raises(FormatError, match=message):
        [row.parse_number("time") for row in read_table(text.encode(), ["id", "time"])]
    with pytest.raises(FormatError, match=message):
        read_table(text.encode(), ["id", "time"]).parse_numbers("time")


@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize("seed", range(10))
def test_ragged_quoted_rows_have_the_csv_modules_cells_and_lines(separator, seed):
    rng = random.Random(seed)
    cells = ["", "x", "1.5", 'say "ah"', "two\nlines", "a,b;c|d", '"', "é", "first"]
    output = io.StringIO()
    writer = csv.writer(output, delimiter=separator, lineterminator="\n")
    writer.writerow(["first", "second", "third"])
    expected = []
    for _ in range(40):
        row, line = rng.choices(cells, k=rng.randrange(6)), output.getvalue().count("\n") + 1
        writer.writerow(row)
        if any(row):
            expected.append((line, [*row, "", "", "", ""][:5]))

    table = read_table(output.getvalue().encode(), ["first", "second"])

    by_column = zip(*map(table.get_texts, range(5)), strict=True)
    assert list(zip(table.lines, map(list, by_column), strict=True)) == expected
    assert [(row.line, list(map(row.get_text, range(5)))) for row in table] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time;x\n1.234;0,5\n2;1\n", [1234, 2]),
        ("time;x\n1.234;0.5\n2;1\n", [1.234, 2]),
        ("time,x\n'-1.5,a\n,b\n−2,c\ntime,x\n1e3,d", [-1.5, 7, -2, 1000]),
        ('x, time\n "a, b", "2.5"\n', [2.5]),
        ("x,time", []),
        ("```csv\nx,time\na,\uff11\uff0e\uff15\n```\n", [1.5]),
    ],
)
def test_a_column_has_the_numbers_of_its_rows(text, expected):
    table = read_table(text.encode(), ["time"])

    assert table.parse_numbers("time", 7).tolist() == expected
    assert [row.parse_number("time", 7) for row in table] == expected


def test_a_worker_reads_a_table_without_importing_pandas():
    program = """
import sys
from corpus.formats.common.delimited import read_table
table = read_table(b"a,b\\n1,x\\n\\n2\\n", ["a"])
table.rows, table.get_texts("b"), table.parse_integers("a"), table.parse_numbers("c", 0)
sys.exit("pandas" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
