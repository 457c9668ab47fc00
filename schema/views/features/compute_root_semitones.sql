-- Semitones from the tonic up to a Roman numeral's root, such as 8 for bVI in major or VI in minor.
CREATE MACRO compute_root_semitones(numeral, is_minor) AS
(CASE WHEN is_minor THEN [0, 2, 3, 5, 7, 8, 10] ELSE [0, 2, 4, 5, 7, 9, 11] END)[
    list_position(['i', 'ii', 'iii', 'iv', 'v', 'vi', 'vii'], lower(ltrim(numeral, '#b')))
] + CASE numeral[1] WHEN '#' THEN 1 WHEN 'b' THEN -1 ELSE 0 END;
