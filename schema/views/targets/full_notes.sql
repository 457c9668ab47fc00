-- One row per played melody note of a performance: melody_notes with the full vocabulary.
CREATE VIEW full_notes AS
SELECT
    n.dataset,
    n.work,
    n.piece,
    n.composer,
    n.performer,
    n.performance,
    n.performance_id,
    f.* EXCLUDE (dataset, piece) REPLACE (n.score_id AS score_id, n.unfolding_id AS unfolding_id),
    n.onset_sec,
    n.offset_sec,
    n.velocity,
    n.beat_period_sec,
    n.median_beat_period_sec,
    n.articulation_ratio,
    n.lengthen,
    n.shorten,
    n.louder,
    n.softer,
    n.staccato,
    n.legato
FROM melody_notes AS n
JOIN LATERAL full_features_of_unfolding(n.score_id, n.unfolding_id) AS f
    ON f.melody_index = n.melody_index;
