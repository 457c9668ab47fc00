-- One row per played melody note of a performance, with its attributes, its measurements and the
-- classes of Widmer (2001), §5.2. In a class column, true is an example, false is a
-- counter-example and NULL is neither.
-- lengthen: Slower than its predecessor and the current tempo. False: faster than its predecessor.
-- shorten: Faster than its predecessor and the current tempo. False: slower than its predecessor.
-- louder: Louder than its predecessor and the melody's mean. False: softer than its predecessor.
-- softer: Softer than its predecessor and the melody's mean. False: louder than its predecessor.
-- staccato: Held for less than 0.8 of its notated duration.
-- legato: Held for more than its notated duration.
-- articulation: staccato, portato or legato.
CREATE VIEW melody_notes AS
SELECT
    *,
    classify_example(
        beat_period_sec > prev_beat_period_sec AND beat_period_sec > current_beat_period_sec,
        beat_period_sec < prev_beat_period_sec
    ) AS lengthen,
    classify_example(
        beat_period_sec < prev_beat_period_sec AND beat_period_sec < current_beat_period_sec,
        beat_period_sec > prev_beat_period_sec
    ) AS shorten,
    classify_example(velocity > prev_velocity AND velocity > mean_velocity, velocity < prev_velocity)
        AS louder,
    classify_example(velocity < prev_velocity AND velocity < mean_velocity, velocity > prev_velocity)
        AS softer,
    classify_articulation(articulation_ratio) = 'staccato' AS staccato,
    classify_articulation(articulation_ratio) = 'legato' AS legato,
    classify_articulation(articulation_ratio) AS articulation
FROM melody_expression;
