"""The corrections layer: each correction is in effect on its own music, or is a conflict.

A correction in effect is a corrected row of the primary alignment, or a label of origin `person`.
Any other is a row of `stored_correction_conflicts`, with the score and recording versions in which
it last held. Every write that changes a score, a recording, an alignment or a label file ends with
`reconcile_corrections`, which places both kinds on what is current.
"""

from corpus.store import Revision
from corpus.store.history.corrections import describe_new_conflicts
from corpus.workflows.curation.reconcile.labels import reconcile_score_labels, reconcile_time_labels
from corpus.workflows.curation.reconcile.matches import reconcile_matches
from corpus.workflows.curation.reconcile.version_cache import VersionCache

__all__ = ["VersionCache", "reconcile_corrections"]


def reconcile_corrections(revision: Revision, cache: VersionCache | None = None) -> list[str]:
    """Place the corrections of all that `revision` changed. Return a warning per new conflict.

    Call it once, after the revision's other changes.
    """
    cache = cache or VersionCache(revision)
    reconcile_matches(revision, cache)
    reconcile_score_labels(revision, cache)
    reconcile_time_labels(revision, cache)
    return describe_new_conflicts(revision)
