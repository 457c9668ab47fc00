-- One row per kind of boundary and distance from it, and one per strength of a segment's boundary,
-- which has strength_from. The boundary 'any note' is the baseline.
SELECT
    boundary,
    notes_from_end,
    strength_from,
    sum(note_count)::BIGINT AS notes,
    round(100 * (exp(sum(slowing) / notes) - 1), 1) AS lengthening_percent,
    round(sum(lengthened) / notes, 3) AS share_lengthened,
    round(sum(louder_by) / nullif(sum(with_velocity), 0), 2) AS velocity_change
FROM measurements
GROUP BY GROUPING SETS (
    (boundary, notes_from_end), (boundary, notes_from_end, strength_from)
)
HAVING grouping(strength_from) = 1 OR (strength_from IS NOT NULL AND notes_from_end = 0)
ORDER BY boundary DESC, notes_from_end, strength_from
