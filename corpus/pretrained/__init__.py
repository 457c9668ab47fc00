"""The pretrained parameter files and their registry. README.md has credits and licences."""

lazy from corpus.pretrained.registry import PRETRAINED_MODELS, PretrainedModel

__all__ = ["PRETRAINED_MODELS", "PretrainedModel"]
