-- One row per label that the full vocabulary reads: the computed analyses or, after
-- `SET VARIABLE labels = 'published'`, imported labels where a score has them. A person's
-- corrections count in both.
CREATE VIEW chosen_labels AS
SELECT score_id, kind, label, value, onset_tick, end_tick
FROM score_labels
WHERE kind IN ('key', 'harmony', 'cadence', 'phrase', 'segment', 'motif', 'narmour', 'closure')
    AND CASE
        WHEN getvariable('labels') = 'published' THEN is_effective
        ELSE origin <> 'imported' AND NOT is_overruled
    END;
