-- The ornament sign in the text of a note's marks: trill, turn, mordent, tremolo or none.
CREATE MACRO classify_ornament(marks) AS
coalesce(nullif(regexp_extract(marks, 'trill|turn|mordent|tremolo'), ''), 'none');
