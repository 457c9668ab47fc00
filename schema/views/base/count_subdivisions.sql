-- Into how many parts a span of n beats divides first. A single beat halves.
CREATE MACRO count_subdivisions(n) AS
CASE WHEN n <= 1 OR n % 2 = 0 THEN 2 WHEN n % 3 = 0 THEN 3 ELSE n END;
