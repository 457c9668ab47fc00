-- The class of an articulation ratio: staccato, portato or legato. Widmer (2001), §5.2.
CREATE MACRO classify_articulation(ratio) AS
CASE WHEN ratio < 0.8 THEN 'staccato' WHEN ratio <= 1.0 THEN 'portato' WHEN ratio > 1.0 THEN 'legato' END;
