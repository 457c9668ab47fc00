"""Training of the pretrained parameter files. See docs/guides/training.md."""
