"""The same bars as deadpan, a model and a pianist play them: Widmer's performance editor (§6)."""

from dataclasses import dataclass, replace

import numpy as np

from corpus.errors import CorpusError
from corpus.learning.base import ExpressionPredictor, RenderOptions
from corpus.music.alignment import MATCH, Alignment
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.curves import compute_beat_period
from corpus.music.performance import Pedals, Performance
from corpus.music.timing import compute_timing
from corpus.music.unfolding import compute_measure_passes
from corpus.rendering.features import MelodyColumns, ScoreFeatures
from corpus.rendering.renderer import Rendering
from corpus.reporting.charts import Panel, Series
from corpus.store import Store
from corpus.store.tables.alignments import load_alignment
from corpus.store.tables.catalogue import (
    find_performance,
    find_piece,
    list_performances,
    list_pieces,
)
from corpus.store.tables.notes import load_recording
from corpus.workflows.models import create_predictor, load_model
from corpus.workflows.render import (
    ScoreSource,
    compute_score_features,
    load_score_source,
    load_stored_source,
)


@dataclass(frozen=True, eq=False)
class MatchedPerformance:
    """A performance, with the index of the played note for each note of the score, or -1."""

    performance: Performance
    played_index: Ints
    alignment: Alignment

    @classmethod
    def from_alignment(
        cls, features: ScoreFeatures, performance: Performance, alignment: Alignment
    ) -> MatchedPerformance:
        """Return `performance` with the matches of `alignment`."""
        links = alignment.links.take(alignment.links.kind == MATCH)
        rows = features.find_rows(links.written_index, links.pass_number)
        played_index = np.full(len(features), -1)
        played_index[rows[rows >= 0]] = links.played_index[rows >= 0]
        return cls(performance, played_index, alignment)

    @classmethod
    def from_rendering(cls, rendering: Rendering) -> MatchedPerformance:
        """Return the performance of `rendering`, with its exact matches."""
        return cls.from_alignment(rendering.features, rendering.performance, rendering.alignment)

    def get_note_values(self, column: str) -> Floats:
        """Return a column of the played notes for each score note; NaN if it is unplayed."""
        values: Floats = np.append(getattr(self.performance.notes, column), np.nan)
        return values[self.played_index]


@dataclass(frozen=True, eq=False)
class PlaybackData:
    """A piece, unfolded with the repeats of the `reference` performance if there is one."""

    source: ScoreSource
    features: ScoreFeatures
    reference: MatchedPerformance | None

    @property
    def bars(self) -> Ints:
        return self.features.score.measures.bar[self.features.path]

    @property
    def tempo_qpm(self) -> float:
        """The reference's median tempo, or else the score's."""
        tempos = _compute_tempi(self.features, self.reference) if self.reference else np.array([])
        if np.isfinite(tempos).any():
            return float(np.nanmedian(tempos))
        return 60 / self.features.median_period_sec


def list_playable_pieces(store: Store) -> dict[str, list[str]]:
    """Return the aligned performances of each piece that has a score."""
    with store.read() as session:
        pieces = [piece for piece in list_pieces(session) if piece.score_id is not None]
        performances = [row for row in list_performances(session) if row.alignment_id is not None]
    names: dict[int | None, list[str]] = {}
    for row in performances:
        names.setdefault(row.piece_id, []).append(row.performance)
    return {piece.name: names.get(piece.piece_id, []) for piece in pieces}


def load_predictor(
    store: Store, model_name: str, options: RenderOptions
) -> tuple[ExpressionPredictor, bool]:
    """Return a model's predictor under `options`, and whether the model is stale."""
    loaded = load_model(store, model_name)
    return create_predictor(store, loaded, options), loaded.is_stale


def load_playback_data(
    store: Store, piece: str, performance: str | None, columns: MelodyColumns | None
) -> PlaybackData:
    """Return a piece with the melody `columns`, and with one of its performances if named."""
    if performance is None:
        source = load_score_source(store, piece)
        return PlaybackData(source, compute_score_features(store, source, columns), None)
    with store.read() as session:
        row, stored = find_performance(session, performance), find_piece(session, piece)
        if row.alignment_id is None or row.score_id is None:
            raise CorpusError(f"{row.performance} is not matched to a score. Align it first.")
        recording = load_recording(session, row.recording_id)
        alignment = load_alignment(session, row.alignment_id)
    source = load_stored_source(store, stored, row.score_id)
    features = compute_score_features(store, source, columns, alignment.path)
    return PlaybackData(
        source, features, MatchedPerformance.from_alignment(features, recording, alignment)
    )


def compute_quarter_range(
    playback: PlaybackData, first_bar: int, last_bar: int
) -> tuple[float, float]:
    """Return the quarters from the first pass of `first_bar` until a bar after `last_bar`."""
    score, bars = playback.features.score, playback.bars
    first = int((bars >= first_bar).argmax())
    end = first + max(int(np.append(bars[first:] > last_bar, True).argmax()), 1)
    ticks = np.append(
        compute_measure_passes(score.measures, playback.features.path).onset_tick, np.inf
    )
    quarters = ticks / score.ticks_per_quarter
    return float(quarters[first]), float(quarters[end])


def extract_excerpt(
    features: ScoreFeatures, matched: MatchedPerformance, span: tuple[float, float]
) -> Performance:
    """Return what is played in a span of quarters, moved to start at 0 s."""
    notes, pedals = matched.performance.notes, matched.performance.pedals
    onsets_sec = matched.get_note_values("onset_sec")[_is_within(features.onset_quarter, span)]
    if not np.isfinite(onsets_sec).any():
        return Performance(notes.take(slice(0)))
    start_sec = np.nanmin(onsets_sec)
    notes = notes.take((notes.onset_sec >= start_sec) & (notes.onset_sec <= np.nanmax(onsets_sec)))
    sounding = pedals.take(pedals.time_sec <= notes.offset_sec.max())
    earlier = np.flatnonzero(sounding.time_sec < start_sec)[::-1]
    last_states = earlier[np.unique(sounding.controller[earlier], return_index=True)[1]]
    sounding = Pedals.concatenate(
        [sounding.take(last_states), sounding.take(sounding.time_sec >= start_sec)]
    )
    return Performance(
        replace(
            notes, onset_sec=notes.onset_sec - start_sec, offset_sec=notes.offset_sec - start_sec
        ),
        replace(sounding, time_sec=(sounding.time_sec - start_sec).clip(0)),
    )


def build_curve_panels(
    features: ScoreFeatures, performances: dict[str, MatchedPerformance], span: tuple[float, float]
) -> list[Panel]:
    """Return the tempo and the velocity of the melody, in each performance."""
    rows = features.melody_rows
    is_visible = _is_within(features.onset_quarter[rows], span)
    quarters = features.onset_quarter[rows][is_visible]
    tempos = [
        Series(name, quarters, _compute_tempi(features, matched)[is_visible])
        for name, matched in performances.items()
    ]
    velocities = [
        Series(name, quarters, matched.get_note_values("velocity")[rows][is_visible])
        for name, matched in performances.items()
    ]
    return [
        Panel("Tempo", "line", "quarters from the start", "quarters a minute", tempos),
        Panel("Dynamics", "line", "quarters from the start", "melody velocity", velocities),
    ]


def _is_within(quarters: Floats, span: tuple[float, float]) -> Bools:
    return (quarters >= span[0]) & (quarters < span[1])


def _compute_tempi(features: ScoreFeatures, matched: MatchedPerformance) -> Floats:
    """Return the tempo at each melody note, as `melody_expression` measures a stored one."""
    figures, passages = compute_timing(features.score, matched.performance.notes, matched.alignment)
    onset_sec = matched.get_note_values("onset_sec")
    figure_rows = features.find_rows(figures.written_index, figures.pass_number)
    onset_sec[figure_rows[figure_rows >= 0]] = figures.onset_sec[figure_rows >= 0]
    quarters = features.onset_quarter[features.melody_rows]
    start_quarters = passages.start_tick / features.score.ticks_per_quarter
    is_continuous = np.diff(np.searchsorted(start_quarters, quarters, side="right")) == 0
    elapsed_sec = np.where(is_continuous, np.diff(onset_sec[features.melody_rows]), np.nan)
    periods_sec: Floats = np.append(compute_beat_period(elapsed_sec, np.diff(quarters)), np.nan)
    return 60 / periods_sec[: len(quarters)]
