-- One row per piece or movement of a dataset.
-- dataset: Name of the dataset.
-- work: The whole work, such as a sonata, with its editions in any dataset. Folds never split one.
-- piece: Name of the piece or movement, unique in its dataset.
-- composer: The composer; a well-known one by surname, so that datasets agree.
-- title: The title that the files give.
-- score_source: Where the score came from: its format, or inferred from a performance.
-- piece_id: Internal number of the piece.
-- full_unfolding_id: The score's unfolding with every repeat taken.
CREATE VIEW pieces AS
SELECT
    p.dataset,
    coalesce(w.work, p.work) AS work,
    p.piece,
    p.composer,
    p.title,
    s.source AS score_source,
    p.piece_id,
    p.score_id,
    s.full_unfolding_id
FROM stored_pieces AS p
LEFT JOIN stored_scores AS s USING (score_id)
LEFT JOIN stored_works AS w ON w.piece_id = p.piece_id AND is_current(w.valid_from, w.valid_to)
WHERE is_current(p.valid_from, p.valid_to);
