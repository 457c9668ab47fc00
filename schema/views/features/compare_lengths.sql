-- How one length compares with another: shorter, equal or longer.
CREATE MACRO compare_lengths(this, other) AS
CASE WHEN this < other THEN 'shorter' WHEN this = other THEN 'equal' WHEN this > other THEN 'longer' END;
