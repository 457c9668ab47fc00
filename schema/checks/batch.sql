-- What the checks in notes/ read, for the performances in checked_performances.
CREATE OR REPLACE TEMP TABLE checked_notes AS
SELECT
    performance_id, score_note_id, bar, onset_quarter, unfolded_tick, written_index, pass_number,
    played_index, pitch, played_pitch, onset_sec, match_kind, is_omission, is_grace,
    match_kind = 'deletion' AND passage_number IS NULL AS is_outside_excerpt,
    regexp_matches(marks::VARCHAR, 'trill|turn|mordent|wavy|tremolo') AS is_ornamented
FROM notes
WHERE match_kind IS NOT NULL AND performance_id IN (SELECT performance_id FROM checked_performances);

-- One row per played score onset, at the median time of its chord.
CREATE OR REPLACE TEMP TABLE checked_onsets AS
SELECT
    *,
    round(onset_sec - lag(onset_sec) OVER along, 9) AS elapsed_sec,
    onset_quarter - lag(onset_quarter) OVER along AS elapsed_quarter
FROM (
    SELECT
        performance_id,
        onset_quarter,
        min(bar) AS bar,
        min(score_note_id) AS score_note_id,
        median(onset_sec) AS onset_sec
    FROM checked_notes
    WHERE match_kind = 'match' AND NOT is_grace
    GROUP BY performance_id, onset_quarter
)
WINDOW along AS (PARTITION BY performance_id ORDER BY onset_quarter);

-- One row per run of insertions, located at the match before it or, failing that, the one after.
CREATE OR REPLACE TEMP TABLE checked_insertions AS
WITH numbered AS (
    SELECT
        performance_id,
        match_kind,
        pitch,
        onset_sec,
        count(score_note_id) OVER before AS run,
        run = count(score_note_id) OVER (PARTITION BY performance_id) AS is_after_last_match,
        coalesce(last_value(bar IGNORE NULLS) OVER before, min(bar) OVER (PARTITION BY performance_id))
            AS bar,
        last_value(score_note_id IGNORE NULLS) OVER before AS score_note_id
    FROM checked_notes
    WHERE match_kind IN ('match', 'insertion')
    WINDOW before AS (PARTITION BY performance_id ORDER BY played_index, match_kind DESC)
)
SELECT
    performance_id,
    is_after_last_match,
    min(bar) AS bar,
    min(score_note_id) AS score_note_id,
    count(*) AS note_count,
    count(DISTINCT pitch) AS pitch_count,
    min(onset_sec) AS start_sec,
    max(onset_sec) AS end_sec
FROM numbered
WHERE match_kind = 'insertion'
GROUP BY performance_id, run, is_after_last_match;
