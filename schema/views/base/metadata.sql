-- One row per fact that holds about a piece, performer or performance. A person's value hides an
-- imported one.
-- subject: What the fact is about: piece, performer or performance.
-- name: The subject's name, after its dataset's.
-- key: Name of the fact, in lower case with underscores.
-- value: The fact, as text.
-- number: The fact as a number, where it is one.
-- origin: Who gave it: person or imported.
-- subject_id: The subject's piece_id, performer_id or performance_id.
CREATE VIEW metadata AS
WITH subjects AS (
    SELECT dataset, 'piece' AS subject, piece_id AS subject_id, dataset || '/' || piece AS name
    FROM pieces
    UNION
    SELECT dataset, 'performer', performer_id, dataset || '/' || performer FROM performances
    UNION
    SELECT dataset, 'performance', performance_id, performance FROM performances
),
facts AS (
    SELECT *
    FROM stored_metadata
    WHERE is_current(valid_from, valid_to)
    QUALIFY 1 = row_number() OVER (
        PARTITION BY subject, subject_id, key
        ORDER BY list_position(['person', 'imported', 'computed'], origin)
    )
)
SELECT
    dataset,
    subject,
    name,
    key,
    value,
    CASE WHEN isfinite(TRY_CAST(value AS DOUBLE)) THEN TRY_CAST(value AS DOUBLE) END AS number,
    origin,
    subject_id
FROM facts
JOIN subjects USING (subject, subject_id)
WHERE value IS NOT NULL;
