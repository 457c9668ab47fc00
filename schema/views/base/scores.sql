-- One row per score in use: each piece's current one, and any other that a performance is
-- aligned to, such as one rebuilt from its match file.
-- is_piece_score: Whether it is the piece's current score.
-- ticks_per_quarter: Unit of the score's exact times.
-- ids_have_pass: Whether it is written out as played, with ids that already end in their pass.
CREATE VIEW scores AS
SELECT
    p.dataset,
    coalesce(w.work, p.work) AS work,
    p.piece,
    s.source AS score_source,
    s.score_id = p.score_id AS is_piece_score,
    s.ticks_per_quarter,
    s.ids_have_pass,
    s.piece_id,
    s.score_id,
    s.full_unfolding_id
FROM stored_scores AS s
JOIN stored_pieces AS p ON p.piece_id = s.piece_id AND is_current(p.valid_from, p.valid_to)
LEFT JOIN stored_works AS w ON w.piece_id = p.piece_id AND is_current(w.valid_from, w.valid_to)
WHERE s.score_id = p.score_id
    OR s.score_id IN (SELECT score_id FROM stored_alignments WHERE is_current(valid_from, valid_to));
