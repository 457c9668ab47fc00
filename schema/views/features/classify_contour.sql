-- A note's contour, from the signed intervals into it and out of it: peak, valley, rising, falling,
-- or level beside a repeated pitch.
CREATE MACRO classify_contour(step_in, step_out) AS
CASE
    WHEN step_in * step_out = 0 THEN 'level'
    WHEN step_in * step_out < 0 THEN CASE WHEN step_in > 0 THEN 'peak' ELSE 'valley' END
    WHEN step_in * step_out > 0 THEN CASE WHEN step_in > 0 THEN 'rising' ELSE 'falling' END
END;
