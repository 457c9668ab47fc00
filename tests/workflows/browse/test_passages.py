"""What the dashboard shows of a performance, without a browser."""

from dataclasses import replace

import numpy as np
import pytest

from corpus.music.review import fit_monotonic_times, review_alignment
from corpus.workflows.browse.catalogue import load_piece_overview
from corpus.workflows.browse.curves import compute_expression_curves, smooth_curves
from corpus.workflows.browse.passages import load_passage
from corpus.workflows.query import run_sql

DEMO = "demo/mozart_k545_synthetic1"


def test_the_time_line_leaves_out_an_onset_that_runs_back():
    ticks, secs = fit_monotonic_times(
        np.array([0, 1, 1, 1, 2, 3, 4]), np.array([0, 1, 1.1, 9, 7, 3, 4])
    )

    assert (ticks.tolist(), secs.tolist()) == ([0, 1, 3, 4], [0, 1.1, 3, 4])


def test_swapped_partners_are_doubtful_until_a_person_confirms_them(demo_store):
    passage = load_passage(demo_store, DEMO)
    played, links = passage.performance.notes, passage.alignment.links
    pair = np.flatnonzero((links.kind == "match") & (played.pitch[links.played_index] == 72))[
        [2, 9]
    ]
    swapped = links.played_index.copy()
    swapped[pair] = swapped[pair[::-1]]

    def find_doubtful_links(**changes):
        alignment = replace(passage.alignment, links=replace(links, **changes))
        return set(
            np.flatnonzero(review_alignment(passage.score, played, alignment).review_reasons != "")
        )

    assert find_doubtful_links(played_index=swapped) - find_doubtful_links() == set(pair)
    assert (
        find_doubtful_links(played_index=swapped, is_corrected=np.ones(len(links), bool)) == set()
    )


def test_a_bars_tempo_and_loudness_agree_with_its_notes(demo_store):
    piece_id = load_piece_overview(demo_store)["demo/mozart_k545"]["piece_id"]
    second, third = run_sql(
        demo_store,
        "SELECT min(onset_sec) FILTER (quarter_in_bar = 0) AS start, avg(velocity) AS loudness"
        " FROM notes WHERE performance = ? AND match_kind = 'match' AND NOT is_grace"
        " AND pass_number = 1 AND bar IN (2, 3) GROUP BY bar ORDER BY bar",
        [DEMO],
    ).to_pylist()

    curves = compute_expression_curves(demo_store, piece_id, by_bar=True)

    (row,) = curves.query("performance == @DEMO and bar == 2 and time == 1").itertuples()
    assert row.tempo == pytest.approx(4 * 60 / (third["start"] - second["start"]))
    assert row.loudness == pytest.approx(second["loudness"])
    relative = smooth_curves(curves, time=None, windows=[3], relative=True)
    assert relative.groupby("performance")["tempo"].mean().tolist() == pytest.approx([1] * 4)
