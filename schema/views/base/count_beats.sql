-- Beats in a bar whose time signature has this numerator. The metre is compound, with a third as
-- many beats, if the numerator is 6, 9, 12 and so on: 6/8 has two beats, and 3/8 has three.
CREATE MACRO count_beats(numerator) AS
CASE WHEN numerator % 3 = 0 AND numerator > 3 THEN numerator // 3 ELSE numerator END;
