-- One row per written measure of a score.
-- bar: The printed bar number. A measure left out of the count repeats the number before it.
-- bar_label: The bar number as the file gives it, such as X1.
-- duration_quarter: Notated length in quarters.
-- metre: The time signature, such as 6/8.
-- beats: The time signature's numerator.
-- beat_type: The time signature's denominator.
-- key_fifths: Sharps in the key signature; flats count as negative.
-- key_mode: major or minor.
-- starts_repeat: Whether a repeat opens here.
-- repeat_times: Passes that a closing repeat sign asks for.
-- volta: Passes that take this ending.
-- jumps: Signs such as segno, coda, fine, dacapo and dalsegno.
-- measure_index: Index among the score's written measures, from 0.
-- duration_ticks: Exact notated length, in the score's ticks.
-- start_in_bar_ticks: Where in a full bar the measure starts: above 0 for a pickup.
CREATE VIEW measures AS
SELECT
    s.dataset,
    s.piece,
    m.bar,
    m.bar_label,
    m.onset_tick / s.ticks_per_quarter AS written_quarter,
    m.duration_ticks / s.ticks_per_quarter AS duration_quarter,
    m.beats || '/' || m.beat_type AS metre,
    m.beats,
    m.beat_type,
    m.key_fifths,
    m.key_mode,
    m.starts_repeat,
    nullif(m.repeat_times, 0) AS repeat_times,
    m.volta,
    m.jumps,
    m.score_id,
    m.measure_index,
    m.onset_tick,
    m.duration_ticks,
    m.start_in_bar_ticks,
    s.ticks_per_quarter,
    s.ids_have_pass
FROM stored_measures AS m
JOIN scores AS s ON s.score_id = m.score_id;
