-- The articulation sign in the text of a note's marks: staccatissimo, staccato, tenuto or none.
CREATE MACRO classify_touch(marks) AS
CASE
    WHEN contains(marks, 'staccatissimo') OR contains(marks, 'spiccato') THEN 'staccatissimo'
    WHEN contains(marks, 'staccato') THEN 'staccato'
    WHEN contains(marks, 'tenuto') OR contains(marks, 'detached-legato') THEN 'tenuto'
    ELSE 'none'
END;
