-- One row per write to the store.
-- revision: Number of the write, from 1.
-- created_utc: When it was made, in UTC.
-- author: Who made it: $CORPUS_AUTHOR, or else the login name.
-- message: What it did.
-- undoes: The revision that it reverted.
-- tags: Names given to it.
CREATE VIEW revisions AS
SELECT
    revision,
    created_utc,
    author,
    message,
    undoes,
    (SELECT string_agg(tag, ', ' ORDER BY tag) FROM stored_tags AS t WHERE t.revision = r.revision)
        AS tags
FROM stored_revisions AS r
WHERE is_current(revision, NULL);
