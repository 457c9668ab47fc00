-- True for an example of a class, false for a counter-example, and NULL for neither.
CREATE MACRO classify_example(is_example, is_counter_example) AS
CASE WHEN is_example THEN true WHEN is_counter_example THEN false END;
