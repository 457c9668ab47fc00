"""Labels on a recording's time."""

import math

import pytest

from corpus.errors import FormatError
from corpus.formats.time_labels import read_layer_file, read_time_labels


def list_rows(labels):
    columns = zip(*labels.get_arrays().values(), strict=True)
    return [
        tuple(x for x in row if x != "" and not (isinstance(x, float) and math.isnan(x)))
        for row in columns
    ]


BEATS = [("beat", 0.5, "downbeat"), ("beat", 1.5, "beat"), ("beat", 2.5, "downbeat")]


@pytest.mark.parametrize(
    "content",
    [
        b"0.5\t0.5\tdb\n1.5\t1.5\tb\n2.5\t2.5\tdb\n",
        "Beats of take 1\r\n\r\n0,5;0,5;DB\r\n1,5;1,5;B\r\n2,5;2,5;DB".encode("utf-16"),
        b'TIME,LABEL\n0.5,"1.1"\n1.5,"1.2"\n2.5,"2.1"\n',
        b"0.5 1\n1.5 2\n2.5 1\n",
        b'[{"time_sec": 0.5, "is_downbeat": true}, {"time_sec": 1.5, "is_downbeat": false},'
        b' {"time_sec": 2.5, "is_downbeat": true}]',
        b"Label,Note,Time\ndb,x,0.5\nb,y,1.5\ndb,,2.5\n",
    ],
    ids=["asap", "spreadsheet", "sonic visualiser", "counts", "json", "header"],
)
def test_beats_are_known_in_each_spelling(content):
    assert list_rows(read_time_labels(content, "marker")) == BEATS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            b"1.0\t4.0\tA, soft\n\\\t100\t900\n2.0\t2.0\tB\n",
            [("x", 1, 4, "A, soft"), ("x", 2, "B")],
        ),
        (b"1.0,120.5,fast\n2.0,90.5,slow\n", [("x", 1, "fast", 120.5), ("x", 2, "slow", 90.5)]),
        (b"1.0\t2.0\tstart\n3.0\t4.0\tend\n", [("x", 1, 2, "start"), ("x", 3, 4, "end")]),
        (b"1.0,60.5\n2.0,90.5\n", [("x", 1, 60.5), ("x", 2, 90.5)]),
        (b"1.0,0,2.5,A\n4.0,1,1.0,B\n", [("x", 1, 3.5, "A", 0), ("x", 4, 5, "B", 1)]),
    ],
    ids=["audacity", "values", "no header", "rising values", "regions"],
)
def test_spans_and_values_are_told_apart(content, expected):
    assert list_rows(read_time_labels(content, "x")) == expected


def test_a_sonic_visualiser_layer_counts_frames():
    points = "".join(
        f'<point frame="{n * 100 + 50}" label="{text}"/>'
        for n, text in enumerate(("1.1", "1.2", "2.1"))
    )
    layer = (
        f'<sv><data><model sampleRate="100" dataset="1"/><dataset>{points}</dataset></data></sv>'
    )

    assert list_rows(read_layer_file(layer.encode(), "x")) == BEATS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x\t9\tb", "line 3: column 1 is 'x'"),
        ("9\t8\tb", "line 3: the label ends"),
        ("1e9\t1e9\tb", "limit"),
    ],
)
def test_a_bad_label_names_its_line(line, cause):
    with pytest.raises(FormatError, match=cause):
        read_time_labels(f"1\t1\tb\n2\t2\tb\n{line}\n".encode(), "x")


def test_a_few_digits_are_not_taken_for_another_script():
    assert list_rows(read_time_labels(b"0.5\n1.5\n", "x")) == [("x", 0.5), ("x", 1.5)]


TIMES = [0.512, 1.012, 1.534, 2.051, 2.569, 3.087, 3.6, 4.1]
COUNTS = [3, 1, 2, 3, 1, 2, 3, 1]
BARS = [0, 1, 1, 1, 2, 2, 2, 3]


def format_beat_file(header, template):
    lines = [
        template.format(
            time=time,
            comma=f"{time:.3f}".replace(".", ","),
            ms=round(1000 * time),
            index=index,
            bar=bar,
            count=count,
            zero_based=count - 1,
            flag=count == 1,
        )
        for index, (time, bar, count) in enumerate(zip(TIMES, BARS, COUNTS, strict=True))
    ]
    return "\n".join([header, *lines]).encode()


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("time_sec,is_downbeat", "{time},{flag}"),
        ("time_sec  is_downbeat\n--------  -----------", "   {time}  {flag}"),
        ("Downbeat;Time (s)", "{flag:d};{comma}"),
        ("bar,beat,time", "{bar},{count},{time}"),
        ("measure,beat,time_ms", "{bar},{index},{ms}"),
        (",time,beat", "{index},{time},{count}"),
        ("time,position", "{time},{count}"),
        ("Zeit;Schlag", "{comma};{count}"),
        (",0,1", "{index},{time},{count}.0"),
        ("", "{bar},{count},{time}"),
        ("", "{index}\t{time}\t{count}"),
        ("", "{count}\t{time}"),
        ("", "{bar}\t{time}"),
        ("bar,time", "{bar},{time}"),
        ("start,end,label", "{time},9,{count}"),
        ("# Beats", "{time}\t{count}\n# checked"),
        ("", "{time}\t{count}\t{bar}"),
        ("", "{time}\t{bar}\t{count}"),
        ("", "{comma} {count}"),
        ("", "0:0{time}\t{count}"),
        *(
            ("", "{time}\t" + count)
            for count in (
                *("{count}.0", "{count:02}", "{count}.", "beat {count}", "{zero_based}", "{flag}"),
                *("{flag:d}", "{bar}.{count}", "{bar}:{count}", "{bar}-{count}", "{bar},{count}"),
                *("{bar:03}|{count:02}|000", "{bar}.{count}.1", "{time}\t{count}"),
            )
        ),
    ],
)
def test_beat_tables_give_the_same_times_and_downbeats(header, template):
    labels = read_time_labels(format_beat_file(header, template), "beat")

    assert labels.time_sec == pytest.approx(TIMES)
    assert list(labels.label == "downbeat") == [count == 1 for count in COUNTS]


@pytest.mark.parametrize(
    ("header", "template"),
    [("", "{comma}"), ("time", "{comma}"), (",time", "{index},{time}"), ("", "{index},{time}")],
)
def test_bare_times_are_found_behind_an_index_or_with_decimal_commas(header, template):
    labels = read_time_labels(format_beat_file(header, template), "beat")

    assert list_rows(labels) == [("beat", time, "beat") for time in TIMES]


@pytest.mark.parametrize("kind", ["beat", "marker"])
@pytest.mark.parametrize("counts", ["1234123412412341", "1234123312341", "1234123?12341"])
def test_one_slip_in_the_count_keeps_the_downbeats(kind, counts):
    content = "".join(f"{index / 2}\t{count}\n" for index, count in enumerate(counts))

    labels = read_time_labels(content.encode(), kind)

    assert list(labels.label == "downbeat") == [count == "1" for count in counts]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0.5,1\n1.3,2\n2.1,3\n", [("x", 0.5, "1"), ("x", 1.3, "2"), ("x", 2.1, "3")]),
        (
            '1.0\t2.0\t"rushed\n3.0\t4.0\t"B"\n5.0\t6.0\tslow"\n7.0\t8.0\t"a" b\n',
            [
                ("x", 1, 2, '"rushed'),
                ("x", 3, 4, '"B"'),
                ("x", 5, 6, 'slow"'),
                ("x", 7, 8, '"a" b'),
            ],
        ),
        ('1.0\t2.0\t"A"\n3.0\t4.0\t"say ""B"""\n', [("x", 1, 2, "A"), ("x", 3, 4, 'say "B"')]),
        ("1.5\tV⁷\n2.5\t½ cadence\n", [("x", 1.5, "V⁷"), ("x", 2.5, "½ cadence")]),
        ("Intro\t1.5\nTheme\t2.5\n", [("x", 1.5, "Intro"), ("x", 2.5, "Theme")]),
        ("tempo,chord,onset\n60,I,1\n70,V,2\n", [("x", 1, "I", 60), ("x", 2, "V", 70)]),
        (
            "performance,kind,label,value,time_sec,end_sec,is_effective\n"
            "a,beat,downbeat,,0.5,,true\na,beat,beat,,0.6,,false\na,section,B,,1,3,true\n",
            [("beat", 0.5, "downbeat"), ("section", 1, 3, "B")],
        ),
    ],
    ids=["counter", "audacity quotes", "csv quotes", "unicode", "label first", "names", "view"],
)
def test_labels_keep_their_text_and_columns(content, expected):
    assert list_rows(read_time_labels(content.encode(), "x")) == expected


@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        ("1,120\n2,118\n", "x", "may be one time with a decimal comma, or two columns"),
        ("0,512,a\n1,012,b\n", "x", "commas separate both"),
        ("1\t1.5\n2\t2.7\n3\t3.9\n", "x", "may be an index or seconds"),
        ("0.5 0\n1.0 1\n1.5 0\n2.0 1\n", "beat", "either may be the downbeat"),
        ('1.0,"rushed\n3.0,B\n5.0,slow"\n', "x", "runs over the next rows"),
        ("time,tempo,loudness\n1,60,3.5\n2,70,2.5\n", "x", "tempo, loudness may be the value"),
        ("performance,time\na,1\nb,2\n", "x", "labels of 2 performances"),
        ("0.5 1.0 1.5 2.0\n", "beat", "the times stand in one row"),
        ("time,is_downbeat\n1,maybe\n", "beat", "line 2: is_downbeat is 'maybe'"),
    ],
)
def test_an_ambiguous_label_file_is_refused_with_its_cause(content, kind, cause):
    with pytest.raises(FormatError, match=cause):
        read_time_labels(content.encode(), kind)
