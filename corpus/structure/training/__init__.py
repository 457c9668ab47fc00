"""Training and evaluation of the analysis networks, for `corpus fit-analysis`."""

lazy from corpus.structure.training.melody import fit_melody_model
lazy from corpus.structure.training.tonal import fit_tonal_model

__all__ = ["fit_melody_model", "fit_tonal_model"]
