"""Presenting results: tables as text, CSV, JSON or Parquet, and charts and diagrams."""

lazy from corpus.reporting.charts import Panel, Series, draw_panels, render_plot
lazy from corpus.reporting.tables import write_csv, write_json, write_parquet, write_table
lazy from corpus.reporting.tree_diagram import Drawing

__all__ = [
    "Drawing",
    "Panel",
    "Series",
    "draw_panels",
    "render_plot",
    "write_csv",
    "write_json",
    "write_parquet",
    "write_table",
]
