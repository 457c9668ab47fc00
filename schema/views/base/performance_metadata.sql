-- One row per performance, with the facts about it, its performer and its piece. Where they share
-- a key, the first of these holds.
-- facts: The facts as text by key, such as facts['piano'].
-- numbers: The facts that are numbers, such as numbers['year'].
CREATE VIEW performance_metadata AS
WITH subjects AS (
    SELECT
        performance_id,
        unnest(['performance', 'performer', 'piece']) AS subject,
        unnest([performance_id, performer_id, piece_id]) AS subject_id
    FROM performances
),
nearest AS (
    SELECT performance_id, key, value, number
    FROM subjects
    JOIN metadata USING (subject, subject_id)
    QUALIFY 1 = row_number() OVER (PARTITION BY performance_id, key ORDER BY subject)
),
aggregated AS (
    SELECT
        performance_id,
        map_from_entries(list((key, value) ORDER BY key)) AS facts,
        map_from_entries(list((key, number) ORDER BY key) FILTER (number IS NOT NULL)) AS numbers
    FROM nearest
    GROUP BY performance_id
)
SELECT p.*, g.facts, g.numbers
FROM performances AS p
LEFT JOIN aggregated AS g USING (performance_id);
