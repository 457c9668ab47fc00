"""The `corpus` command, also as `python -m corpus`."""

import sys

lazy from corpus.cli.main import main as run_command


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    try:
        run_command()
    except KeyboardInterrupt:  # During the lazy import, before the command handles it.
        sys.exit(130)


if __name__ == "__main__":
    main()
