"""`repair`: a damaged store, recovered into a new file."""

import tempfile
from collections import Counter
from concurrent.futures import BrokenExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from loky import ProcessPoolExecutor

from corpus.errors import CorpusError, StoreError
from corpus.runtime.files import OutputPolicy
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Store
from corpus.store.engine.repair import RepairItem, RepairStatus, discard_views, salvage_store
from corpus.workflows.check import check_store

_FAILED_STATUSES = (RepairStatus.LOST, RepairStatus.UNVERIFIED)


@dataclass(frozen=True)
class RepairReport:
    """The repaired store's path, and the outcome for each part."""

    path: Path
    items: list[RepairItem]

    @property
    def errors(self) -> list[str]:
        """A message for each part that is lost or could not be verified."""
        return [
            f"{item.part} is {item.status}: {item.detail}"
            for item in self.items
            if item.status in _FAILED_STATUSES
        ]

    def to_rows(self) -> list[dict[str, str]]:
        """Return a row for each part, the doubtful ones first."""
        items = sorted(self.items, key=lambda item: item.status not in _FAILED_STATUSES)
        return [asdict(item) | {"status": str(item.status)} for item in items]


def repair_store(
    store: Store, output: Path | None = None, progress: Progress = ignore_progress
) -> RepairReport:
    """Write what can be read of `store` to `output`, by default NAME.repaired.duckdb beside it."""
    store.check_exists()
    output = output or store.path.with_suffix(".repaired.duckdb")
    with (
        OutputPolicy(store=store).open_path(output) as temporary_path,
        tempfile.TemporaryDirectory(dir=temporary_path.parent, prefix=".repair-") as directory,
        ProcessPoolExecutor(1) as executor,  # Damaged data can crash DuckDB.
    ):
        repaired = Store(Path(directory, "repaired.duckdb"))
        progress("Repairing", 0, 2)
        try:
            items = executor.submit(salvage_store, store.path, repaired.path).result()
            progress("Repairing", 1, 2)
            report: RepairReport = executor.submit(
                _verify_store, repaired, RepairReport(output, items)
            ).result()
        except CorpusError:
            raise
        except Exception as error:
            reason = "DuckDB crashed" if isinstance(error, BrokenExecutor) else error
            raise StoreError(
                f"{store.path} is too damaged to repair ({reason}). Restore a backup, or ingest "
                "the files again."
            ) from error
        repaired.path.replace(temporary_path)
    return report


def _verify_store(store: Store, report: RepairReport) -> RepairReport:
    """Rebuild the views, run the integrity checks, and record the outcome in the history."""
    discard_views(store.path)
    items = [*report.items, RepairItem("views", RepairStatus.REBUILT, "from this release's SQL")]
    findings = [row for row in check_store(store).to_pylist() if row["severity"] == "integrity"]
    counts = Counter(row["finding"] for row in findings)
    items += [
        RepairItem(name, RepairStatus.LOST, f"{count} finding(s), which `corpus check` lists.")
        for name, count in counts.items()
    ]
    if not findings:
        detail = "Keys, references and the checksums of ingested files hold."
        items.append(RepairItem("integrity", RepairStatus.VERIFIED, detail))
    parts = [item.part for item in items if item.status in _FAILED_STATUSES]
    with store.write(f"Repair the store; not verified: {', '.join(parts)}") as revision:
        revision.has_changes = bool(parts)
    return RepairReport(report.path, items)
