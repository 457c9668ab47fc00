-- The direction of an interval in semitones: up, down or same.
CREATE MACRO classify_direction(semitones) AS
CASE WHEN semitones > 0 THEN 'up' WHEN semitones < 0 THEN 'down' WHEN semitones = 0 THEN 'same' END;
