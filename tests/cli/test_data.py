"""The commands that import, query and export."""

import json


def test_json_is_a_list_of_row_objects(demo_store, run_cli):
    query = "SELECT sum(1) AS n, 'nan'::DOUBLE AS x, 1 AS a, 2 AS a, ['b'] AS list FROM pieces"

    done = run_cli(demo_store, "sql", query, "--format", "json")

    assert json.loads(done.stdout) == [{"n": 5, "x": None, "a": 1, "a_1": 2, "list": ["b"]}]
