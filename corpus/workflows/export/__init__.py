"""Exporting scores, performances, matches and beats as files, and backups of the store."""

lazy from corpus.workflows.export.run import ExportReport, export

__all__ = ["ExportReport", "export"]
