"""Read-only workflows that load what the dashboard shows, and its launcher."""
