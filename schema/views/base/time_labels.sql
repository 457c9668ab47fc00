-- One row per label on a performance's time, of any origin. Imported labels of a kind replace
-- the computed ones throughout; a person's label or removal replaces both at its time.
-- kind: What is labelled, such as beat.
-- label: The label's text.
-- value: The label's number, where it has one.
-- end_sec: Where a span ends.
-- origin: Who made it: person, imported or computed.
-- source: The file or method that gave it.
-- is_effective: Whether it holds, which means that nothing outranks it.
CREATE VIEW time_labels AS
WITH ranked AS (
    SELECT
        *,
        CASE origin
            WHEN 'person' THEN false
            WHEN 'imported' THEN bool_or(origin = 'person') OVER (
                PARTITION BY performance_id, kind, time_sec
            )
            -- Computing a label again may shift it a little.
            ELSE bool_or(origin = 'person') OVER (
                PARTITION BY performance_id, kind
                ORDER BY time_sec RANGE BETWEEN 0.05 PRECEDING AND 0.05 FOLLOWING
            )
        END AS is_overruled,
        origin = 'computed' AND bool_or(origin = 'imported') OVER (
            PARTITION BY performance_id, kind
        ) AS has_import
    FROM stored_time_labels
    WHERE is_current(valid_from, valid_to)
)
SELECT
    p.dataset,
    p.piece,
    p.performance,
    l.kind,
    l.label,
    l.value,
    l.time_sec,
    l.end_sec,
    l.origin,
    l.source,
    NOT (l.is_overruled OR l.has_import) AS is_effective,
    l.performance_id
FROM ranked AS l
JOIN performances AS p ON p.performance_id = l.performance_id
WHERE NOT l.is_removal;
