"""`python -m corpus.migrations "Add a column"` generates the next revision from schema/tables.py.

Without a message, it rewrites the script that makes a new store.
"""

import sys
import tempfile
from pathlib import Path

from alembic import command

from corpus.store.engine.upgrade import (
    NEW_STORE_SCRIPT,
    build_new_store_script,
    list_format_versions,
    open_alembic_config,
)


def generate_revision(message: str) -> None:
    """Write the next migration, from the difference between schema/tables.py and the last."""
    with (
        tempfile.TemporaryDirectory() as directory,
        open_alembic_config(Path(directory) / "store") as config,
    ):
        command.upgrade(config, "head")
        version = f"{len(list_format_versions()) + 1:04d}"
        command.revision(config, message=message, autogenerate=True, rev_id=version)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        generate_revision(sys.argv[1])
    else:
        script_path = Path(__file__).with_name(NEW_STORE_SCRIPT)
        script_path.write_text(build_new_store_script(), encoding="utf-8")
