"""The README's commands, as they are printed."""

import json
import shlex
import shutil
from pathlib import Path

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")


def printed(start):
    (line,) = [line for line in README.splitlines() if line.startswith(start)]
    return shlex.split(line, comments=True)[1:]


def test_a_score_and_a_folder_of_takes_are_aligned_and_queried(
    store, run_cli, demo_directory, tmp_path
):
    shutil.copy(demo_directory / "scores/mozart_k545.musicxml", tmp_path / "sonata.musicxml")
    (tmp_path / "recordings").mkdir()
    shutil.copy(
        demo_directory / "midi/mozart_k545_synthetic1.mid", tmp_path / "recordings/take 1.mid"
    )

    run_cli(store, *printed("corpus ingest sonata.musicxml"))
    done = run_cli(store, *printed("corpus sql"), "--format", "json")

    (row,) = json.loads(done.stdout)
    assert 40 < row["avg(velocity)"] < 110
