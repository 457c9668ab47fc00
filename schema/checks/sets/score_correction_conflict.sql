-- A corrected label, melody note or spelling that is not in effect.
SELECT
    'note' AS severity,
    s.score_id,
    format('The correction ''{}'' no longer fits, as {}.', correction, reason) AS detail
FROM correction_conflicts AS c
JOIN scores AS s ON s.piece_id = c.piece_id AND s.is_piece_score
WHERE c.performance_id IS NULL AND s.score_id IN (FROM checked_scores)
