"""Revisions and what is built on them: log, diff, undo, removal and corrections."""
