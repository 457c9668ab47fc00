-- One row per ingested file.
-- role: What the file gave, such as score, midi or match.
-- path: Its path within the dataset.
-- origin_path: Where it was read from.
-- checksum: SHA-256 of its bytes.
-- size_bytes: Its size.
-- revision: The revision that ingested it.
CREATE VIEW source_files AS
SELECT
    f.dataset,
    pieces.piece,
    performances.performance,
    f.role,
    f.path,
    f.origin_path,
    f.checksum,
    c.size_bytes,
    f.valid_from AS revision,
    f.piece_id,
    f.performance_id
FROM stored_source_files AS f
JOIN stored_contents AS c ON c.checksum = f.checksum
LEFT JOIN pieces ON pieces.piece_id = f.piece_id
LEFT JOIN performances ON performances.performance_id = f.performance_id
WHERE is_current(f.valid_from, f.valid_to);
