"""Training of the beat tracker: its examples, its network and its level selection."""
