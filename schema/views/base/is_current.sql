-- Whether a row of a versioned table holds now or, after SET VARIABLE as_of = N, at revision N.
CREATE MACRO is_current(valid_from, valid_to) AS
CASE
    WHEN getvariable('as_of') IS NULL THEN valid_to IS NULL
    ELSE valid_from <= getvariable('as_of')::INTEGER
        AND coalesce(valid_to > getvariable('as_of')::INTEGER, true)
END;
