-- One row per correction that is not in effect, because its music is gone or another correction
-- holds its notes. It takes effect again when a later version fits it.
-- conflict_id: Number of the conflict, for `corpus corrections discard`.
-- type: What was corrected: link, score_label or time_label.
-- correction: What the person decided, in terms of the version in which it last held.
-- reason: Why it is not in effect.
CREATE VIEW correction_conflicts AS
SELECT
    c.conflict_id,
    coalesce(p.dataset, s.dataset) AS dataset,
    coalesce(p.piece, s.piece) AS piece,
    p.performance,
    c.type,
    c.description AS correction,
    c.reason,
    c.valid_from AS revision,
    p.performance_id,
    coalesce(p.piece_id, s.piece_id) AS piece_id
FROM stored_correction_conflicts AS c
LEFT JOIN performances AS p ON c.subject = 'performance' AND p.performance_id = c.subject_id
LEFT JOIN pieces AS s ON c.subject = 'piece' AND s.piece_id = c.subject_id
WHERE is_current(c.valid_from, c.valid_to) AND coalesce(p.performance_id, s.piece_id) IS NOT NULL;
