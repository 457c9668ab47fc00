-- A recording that has lost notes, or an alignment that misses or misquotes them.
WITH played AS (
    SELECT
        recording_id,
        count(*) AS note_count,
        sum(hash(played_index, pitch, onset_sec, offset_sec, nullif(velocity, 0))) AS checksum
    FROM stored_played_notes
    WHERE recording_id IN (SELECT recording_id FROM checked_performances)
    GROUP BY recording_id
),
linked AS (
    SELECT alignment_id, sum(note_hash) AS checksum
    FROM (
        SELECT DISTINCT
            alignment_id, hash(played_index, played_pitch, onset_sec, offset_sec, velocity) AS note_hash
        FROM stored_matches
        WHERE played_index IS NOT NULL
            AND is_current(valid_from, valid_to)
            AND alignment_id IN (SELECT alignment_id FROM checked_performances)
    )
    GROUP BY alignment_id
)
SELECT
    'integrity' AS severity,
    p.performance_id,
    CASE WHEN p.note_count <> coalesce(played.note_count, 0)
        THEN format('{} of its {} played notes are stored.', coalesce(played.note_count, 0), p.note_count)
        ELSE 'Its note matches do not account for exactly its played notes.'
    END AS detail
FROM checked_performances AS p
LEFT JOIN played ON played.recording_id = p.recording_id
LEFT JOIN linked ON linked.alignment_id = p.alignment_id
WHERE p.note_count <> coalesce(played.note_count, 0)
    OR p.alignment_id IS NOT NULL AND played.checksum IS DISTINCT FROM linked.checksum
