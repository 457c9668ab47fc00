-- The definition of tempo: performed over notated time, in seconds a quarter. NULL if the two
-- events are crossed, less than 25 ms apart, or faster than 1,000 quarters a minute.
CREATE MACRO compute_beat_period(elapsed_sec, elapsed_quarter) AS
CASE WHEN elapsed_quarter > 0 AND elapsed_sec >= greatest(0.025, 0.06 * elapsed_quarter)
    -- Rounded, so that float error can't turn two equal periods into a change.
    THEN round(elapsed_sec / elapsed_quarter, 9)
END;
