-- The public id of one pass through a written note.
CREATE MACRO format_note_id(note_id, pass_number, ids_have_pass) AS
CASE WHEN ids_have_pass AND pass_number = 1 THEN note_id ELSE note_id || '-' || pass_number END;
