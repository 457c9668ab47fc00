-- The definition of articulation: key-down time over the time that the notated duration takes.
-- NULL under 5 ms, which no key can be held for: the file lacks the release.
CREATE MACRO compute_articulation(held_sec, notated_sec) AS
CASE WHEN held_sec >= 0.005 AND notated_sec > 0 THEN round(held_sec / notated_sec, 6) END;
