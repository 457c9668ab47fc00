-- One row per matched pair, omitted score note and extra played note of a performance. An
-- ornament row has the score columns of the note that it adorns, but is never melody.
-- score_note_id: The note's id in the score file, with -N for the Nth time that it is played.
-- duration_quarter: Notated length in quarters, ties included. 0 for a grace note.
-- pitch: MIDI note number: the score's for a match or deletion, and otherwise the played one.
-- match_kind: match, deletion, insertion or ornament. NULL if the performance is not aligned.
-- played_pitch: MIDI note number of the key struck.
-- is_unison: Whether a deletion shares its key stroke with a played note of another voice.
-- is_omission: Whether the pianist left out a printed note. Unisons, hidden notes, cue notes, tie
--   continuations and the bars outside an excerpt don't count.
-- passage_number: Counts from 1, and goes up at each restart, cut, omitted passage or pause between
--   takes. No interval is measured between two passages. NULL outside an excerpt.
-- confidence: The matcher's probability for this row, from 0 to 1.
-- is_corrected: Whether a person set or confirmed this row.
-- pass_number: Which time the note is played, from 1.
CREATE VIEW notes AS
SELECT
    p.dataset,
    p.piece,
    p.performer,
    p.performance,
    format_note_id(w.note_id, m.pass_number, w.ids_have_pass) AS score_note_id,
    w.bar,
    (u.onset_tick + w.tick_in_measure) / w.ticks_per_quarter AS onset_quarter,
    w.duration_quarter,
    CASE WHEN m.kind IN ('match', 'deletion') THEN w.pitch ELSE m.played_pitch END AS pitch,
    coalesce(w.is_melody, false) AND m.kind <> 'ornament' AS is_melody,
    coalesce(w.is_grace, false) AS is_grace,
    m.onset_sec,
    m.offset_sec,
    m.velocity,
    m.kind AS match_kind,
    m.played_pitch,
    m.loudness_db,
    m.is_unison,
    m.kind = 'deletion' AND s.passage_number IS NOT NULL
        AND NOT (m.is_unison OR w.is_hidden OR w.is_cue OR w.is_tie_continuation) AS is_omission,
    m.confidence,
    m.is_corrected,
    p.work,
    p.composer,
    nullif(m.pass_number, 0) AS pass_number,
    w.written_quarter,
    w.quarter_in_bar,
    w.bar_label,
    w.metre,
    w.metr_strength,
    w.spelling,
    w.staff,
    w.voice,
    w.marks,
    p.performance_id,
    p.score_id,
    m.written_index,
    m.played_index,
    w.onset_tick,
    u.onset_tick + w.tick_in_measure AS unfolded_tick,
    s.passage_number,
    p.alignment_id
FROM performances AS p
JOIN stored_matches AS m ON m.alignment_id = p.alignment_id
LEFT JOIN written_notes AS w ON w.score_id = p.score_id AND w.written_index = m.written_index
LEFT JOIN stored_measure_passes AS u
    ON u.unfolding_id = p.unfolding_id
    AND u.measure_index = w.measure_index
    AND u.pass_number = m.pass_number
LEFT JOIN stored_passages AS s
    ON s.alignment_id = p.alignment_id
    AND u.onset_tick + w.tick_in_measure >= s.start_tick
    AND u.onset_tick + w.tick_in_measure < s.end_tick
    AND is_current(s.valid_from, s.valid_to)
WHERE is_current(m.valid_from, m.valid_to)

UNION ALL BY NAME

SELECT
    p.dataset,
    p.piece,
    p.performer,
    p.performance,
    n.pitch,
    false AS is_melody,
    false AS is_grace,
    n.onset_sec,
    n.offset_sec,
    nullif(n.velocity, 0) AS velocity,
    n.pitch AS played_pitch,
    n.loudness_db,
    false AS is_unison,
    false AS is_omission,
    false AS is_corrected,
    p.work,
    p.composer,
    p.performance_id,
    p.score_id,
    n.played_index
FROM performances AS p
JOIN stored_played_notes AS n ON n.recording_id = p.recording_id
WHERE p.alignment_id IS NULL;
