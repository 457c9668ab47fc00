-- One row per matched note of a performance: `notes`, with the times that every measure of tempo
-- and articulation starts from. A note's figure is its own key press, with those of its trill,
-- turn or mordent and of the grace notes that are played on its beat.
-- figure_onset_sec: The first key press of the note's figure. NULL for a tremolo, and for a match
--   that lies over half a second out of order.
-- figure_offset_sec: The last release of the figure. Also NULL for an ornament whose other key
--   presses are not found, and where the next note's grace notes cut this one short.
CREATE VIEW note_timings AS
SELECT
    n.*,
    CASE WHEN g.alignment_id IS NULL THEN n.onset_sec ELSE g.onset_sec END AS figure_onset_sec,
    CASE WHEN g.alignment_id IS NULL THEN n.offset_sec ELSE g.offset_sec END AS figure_offset_sec
FROM notes AS n
LEFT JOIN stored_figures AS g
    ON g.alignment_id = n.alignment_id
    AND g.written_index = n.written_index
    AND g.pass_number = n.pass_number
    AND is_current(g.valid_from, g.valid_to)
WHERE n.match_kind = 'match';
