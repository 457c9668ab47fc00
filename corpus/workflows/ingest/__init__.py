"""Importing files into the store. `run` lists the stages, most of which have a module each."""

lazy from corpus.workflows.ingest.inputs import UPLOAD_DIRECTORY, IngestReport
lazy from corpus.workflows.ingest.run import ingest

__all__ = ["UPLOAD_DIRECTORY", "IngestReport", "ingest"]
