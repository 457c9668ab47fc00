"""No output destroys a store, an input, or a file that a person may have edited."""

import shutil
from pathlib import Path

import pytest

import corpus
from corpus.errors import ConflictError, CorpusError
from corpus.runtime.files import OutputPolicy

SCORE, MIDI = "in/piece.musicxml", "in/take.mid"
RULE = "dur_next = longer => lengthen"
# The arguments of each command that writes music or corrections, and a name for its output.
COMMANDS = {
    "align": (["align", SCORE, MIDI], "out.match"),
    "extract": (["extract", MIDI], "out.musicxml"),
    "render": (["render", "marks", SCORE], "out.mid"),
    "study": (["study", "average", "--on", "demo", "--piece", "mozart_k545"], "out.mid"),
    "corrections": (["corrections", "export"], "out.csv"),
    "sql": (["sql", "SELECT 1", "--format", "csv"], "out.musicxml"),
}


@pytest.fixture(autouse=True)
def input_files(demo_directory, tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(demo_directory / "scores/mozart_k545.musicxml", tmp_path / SCORE)
    shutil.copy(demo_directory / "midi/mozart_k545_synthetic1.mid", tmp_path / MIDI)


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_other_content_is_replaced_only_on_request(command, demo_store, run_cli, tmp_path):
    arguments, name = COMMANDS[command]
    output = tmp_path / name
    output.write_bytes(b"edited by a person")

    result = run_cli(demo_store, *arguments, "-o", name, status=1)
    assert "--overwrite" in result.stderr
    assert output.read_bytes() == b"edited by a person"

    run_cli(demo_store, *arguments, "-o", name, "--overwrite")
    assert output.read_bytes() != b"edited by a person"
    run_cli(demo_store, *arguments, "-o", name)  # The same content is no conflict.
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("command", [*COMMANDS, "backup"])
def test_a_database_is_never_replaced(command, demo_store, run_cli, tmp_path):
    arguments, name = COMMANDS.get(command, (["export", "--to", "backup"], "out.db"))
    database = demo_store.path.read_bytes()
    (tmp_path / name).write_bytes(database)

    result = run_cli(demo_store, *arguments, "-o", name, "--overwrite", status=1)

    assert "DuckDB database" in result.stderr
    assert (tmp_path / name).read_bytes() == database


@pytest.mark.parametrize("suffix", [".wal", ".wal.checkpoint"])
def test_a_write_ahead_log_is_never_written(suffix, demo_store, run_cli):
    output = f"{demo_store.path}{suffix}"

    result = run_cli(demo_store, "corrections", "export", "-o", output, "--overwrite", status=1)

    assert "the store itself" in result.stderr


def test_only_a_final_wal_suffix_names_a_log(demo_store, tmp_path):
    database = shutil.copy(demo_store.path, tmp_path / "chopin.waltzes.duckdb")
    policy = OutputPolicy(overwrite=True)

    with pytest.raises(CorpusError, match="DuckDB database"):
        policy.write_bytes(Path(f"{database}.wal"), b"rows")
    report_path = Path(f"{demo_store.path}.waltzes.csv")
    policy.write_bytes(report_path, b"rows")

    assert report_path.read_bytes() == b"rows"


def test_an_input_is_never_replaced(demo_store, run_cli, tmp_path):
    (tmp_path / "link.match").hardlink_to(tmp_path / MIDI)
    (tmp_path / "rows.csv").write_text("a\n1\n")

    for arguments in (
        ["align", SCORE, MIDI, "-o", "link.match"],
        ["render", "marks", MIDI, "-o", MIDI],
        ["sql", "SELECT a + 1 FROM 'rows.csv'", "-o", "rows.csv"],
    ):
        result = run_cli(demo_store, *arguments, "--overwrite", status=1)
        assert "one of the inputs" in result.stderr


def test_a_query_result_replaces_a_result_but_not_corrections(demo_store, run_cli, tmp_path):
    run_cli(demo_store, "corrections", "export", "-o", "corrections.csv")
    run_cli(demo_store, "sql", "SELECT 1 AS a", "-o", "result.csv")

    run_cli(demo_store, "sql", "SELECT 2 AS a", "-o", "result.csv")
    run_cli(demo_store, "sql", "SELECT 2 AS a", "-o", "corrections.csv", status=1)

    assert (tmp_path / "result.csv").read_text().split()[-1] == "2"
    assert "played_pitch" in (tmp_path / "corrections.csv").read_text()


@pytest.mark.slow
def test_typed_rules_and_other_kinds_are_replaced_only_on_request(demo_store, run_cli):
    db = corpus.open(demo_store.path, progress=False)
    db.write_rules("mine", RULE)
    db.write_rules("mine", RULE)

    for kind in ("rules", "trees", "kth", "multilevel"):
        with pytest.raises(ConflictError, match="typed rules"):
            db.learn(kind, "demo", "mine")
    with pytest.raises(ConflictError, match="typed rules"):
        db.write_rules("mine", "dur_next = shorter => shorten")

    run_cli(demo_store, "learn", "kth", "--on", "demo", "--name", "mine", "--replace")
    db.learn("kth", "demo", "mine", seed=1)
    with pytest.raises(ConflictError, match="kind 'kth'"):
        db.write_rules("mine", RULE)
    assert list(db.models().kind) == ["kth"]
