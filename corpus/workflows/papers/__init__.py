"""Reproductions of the two papers that the learners follow, one package each."""
