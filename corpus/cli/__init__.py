"""The `corpus` command. `main` is its entry point; other modules hold the commands of one task."""
