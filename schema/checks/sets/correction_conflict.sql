-- A corrected match or time label that is not in effect.
SELECT
    'note' AS severity,
    performance_id,
    format('The correction ''{}'' no longer fits, as {}.', correction, reason) AS detail
FROM correction_conflicts
WHERE performance_id IN (SELECT performance_id FROM checked_performances)
