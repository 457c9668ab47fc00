"""The Studies page: the tables and charts of `corpus study`."""

from functools import partial

import streamlit as st

from corpus.dashboards import text, widgets
from corpus.dashboards.charts import show_panels
from corpus.dashboards.context import read
from corpus.dashboards.registry import page
from corpus.dashboards.rolls import show_rolls
from corpus.formats.midi import write_midi
from corpus.workflows.studies.average import format_average_file_name
from corpus.workflows.studies.base import StudyResult
from corpus.workflows.studies.registry import STUDIES, list_aligned_pieces, run_study

_MAX_ROWS = 100_000
_INITIAL_CHART_COUNT = 4  # A browser takes a fifth of a second for each.


@page("Studies", icon="science", order=70)
def show() -> None:
    left, middle, right = st.columns(3)
    with left:
        name = widgets.choose("Study", list(STUDIES), "study")
    with middle:
        on = widgets.choose_set()
    piece = right.selectbox("Piece", read(list_aligned_pieces, on), None, placeholder="All pieces")
    text.caption(STUDIES[name].description)
    with st.spinner("Studying…"):
        study = read(run_study, name, on, piece=piece, use_full_set=widgets.should_use_full_set(on))
    widgets.show_full_set_toggle(on, study.sample_description)
    for warning in study.warnings:
        text.notice(warning)
    views = ["Charts", *(table.capitalize() for table in study.tables)]
    if study.performance_builders:
        views.append("Listen")
    view = st.segmented_control(
        "Show", views, default=views[0], required=True, label_visibility="collapsed"
    )
    if view == "Charts":
        show_panels(study.panels[:_INITIAL_CHART_COUNT])
        if (remaining_panels := study.panels[_INITIAL_CHART_COUNT:]) and st.toggle(
            f"All {len(study.panels)} charts"
        ):
            show_panels(remaining_panels)
    elif view == "Listen":
        _show_average(study)
    else:
        rows = study.get_table(view)
        widgets.table(rows[:_MAX_ROWS])
        if len(rows) > _MAX_ROWS:
            text.caption(f"The first {_MAX_ROWS:,} of {len(rows):,} rows. The download has all.")
        widgets.show_download_button(rows, f"{name}-{view.lower()}")


def _show_average(study: StudyResult) -> None:
    left, right = st.columns([2, 1], vertical_alignment="bottom")
    piece = left.selectbox("Average of", list(study.performance_builders))
    average = study.performance_builders[piece]()
    right.download_button(
        "MIDI",
        partial(write_midi, average),
        format_average_file_name(piece),
        "audio/midi",
        icon=":material/download:",
        on_click="ignore",
    )
    show_rolls({"Average": average}, key="average")
