-- One row per slur, dynamic, hairpin, tempo mark, pedal mark or text in a score.
-- kind: slur, dynamic, wedge, words, tempo or pedal.
-- text: What it says, such as mf or crescendo.
-- quarters_per_minute: The tempo that a tempo mark gives.
-- written_quarter: Position in quarters from the start of the first bar, with no repeat taken.
-- written_end_quarter: Where it ends, counted as written_quarter. A slur ends at its last onset.
-- voice: Number of the voice, as in the file.
-- end_tick: Exact written end, in the score's ticks.
-- first_note: The written_index of a slur's first note.
-- last_note: The written_index of a slur's last note.
CREATE VIEW directions AS
SELECT
    s.dataset,
    s.piece,
    d.kind,
    d.text,
    d.value AS quarters_per_minute,
    d.onset_tick / s.ticks_per_quarter AS written_quarter,
    d.end_tick / s.ticks_per_quarter AS written_end_quarter,
    d.part,
    nullif(d.staff, 0) AS staff,
    nullif(d.voice, 0) AS voice,
    d.score_id,
    d.onset_tick,
    d.end_tick,
    d.first_note,
    d.last_note
FROM stored_directions AS d
JOIN scores AS s ON s.score_id = d.score_id;
