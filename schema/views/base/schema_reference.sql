-- One row per column of a view, with what it means.
-- view_name: Name of the view.
-- view_description: What one row of the view is.
-- column_name: Name of the column.
-- data_type: The column's SQL type.
-- description: What the column holds.
CREATE VIEW schema_reference AS
SELECT v.view_name, v.comment AS view_description, c.column_name, c.data_type, c.comment AS description
FROM duckdb_views() AS v
JOIN duckdb_columns() AS c ON c.table_oid = v.view_oid
WHERE NOT v.internal
ORDER BY v.view_name, c.column_index;
