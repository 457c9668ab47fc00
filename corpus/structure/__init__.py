"""Structure analysis of a score: keys, harmony, cadences, phrases, melody, segments and motifs."""

lazy from corpus.structure.analysis import analyze_score
lazy from corpus.structure.model import TonalModel
lazy from corpus.structure.version import get_method_checksum

__all__ = ["TonalModel", "analyze_score", "get_method_checksum"]
