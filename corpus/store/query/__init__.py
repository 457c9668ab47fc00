"""Running SQL that users write: read-only, and optionally in a sandbox."""
