"""Read-only queries for checks, the dashboard, exports and studies."""
