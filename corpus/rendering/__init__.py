"""The renderer: from a score's features and a predicted expression to a performance."""

lazy from corpus.rendering.features import Expression, PerformanceTargets, ScoreFeatures
lazy from corpus.rendering.marks import compute_marked_expression
lazy from corpus.rendering.renderer import Rendering, render

__all__ = [
    "Expression",
    "PerformanceTargets",
    "Rendering",
    "ScoreFeatures",
    "compute_marked_expression",
    "render",
]
