-- One row per performance.
-- performer: Who played.
-- performance: Readable name of the performance, unique in the store.
-- instrument: What was played.
-- medium: How it was captured: midi, audio or measurements.
-- is_synthetic: Whether a program made it.
-- note_count: Number of played notes.
-- duration_sec: Time of the last key release.
-- alignment_origin: Whether its note matches were imported or computed. NULL if not aligned.
-- quality: How well the alignment accounts for the notes, from 0 to 1. Learners and studies leave
--   out a performance below 0.8.
-- performance_id: Internal number of the performance.
-- performer_id: Internal number of the performer.
-- recording_id: Internal number of one version of the played notes.
-- alignment_id: Internal number of the alignment.
-- unfolding_id: Internal number of a path through a score's repeats.
CREATE VIEW performances AS
SELECT
    p.dataset,
    coalesce(w.work, pieces.work) AS work,
    pieces.piece,
    pieces.composer,
    who.performer,
    p.performance,
    p.instrument,
    r.medium,
    p.is_synthetic,
    r.note_count,
    r.duration_sec,
    a.origin AS alignment_origin,
    q.quality,
    p.performance_id,
    p.piece_id,
    p.performer_id,
    p.recording_id,
    a.alignment_id,
    coalesce(a.score_id, pieces.score_id) AS score_id,
    a.unfolding_id
FROM stored_performances AS p
JOIN stored_recordings AS r ON r.recording_id = p.recording_id
LEFT JOIN stored_pieces AS pieces
    ON pieces.piece_id = p.piece_id AND is_current(pieces.valid_from, pieces.valid_to)
LEFT JOIN stored_works AS w ON w.piece_id = p.piece_id AND is_current(w.valid_from, w.valid_to)
LEFT JOIN stored_performers AS who
    ON who.performer_id = p.performer_id AND is_current(who.valid_from, who.valid_to)
LEFT JOIN stored_alignments AS a
    ON a.performance_id = p.performance_id AND a.is_primary AND is_current(a.valid_from, a.valid_to)
LEFT JOIN stored_qualities AS q
    ON q.alignment_id = a.alignment_id AND is_current(q.valid_from, q.valid_to)
WHERE is_current(p.valid_from, p.valid_to);
