from tests.waltz import db, waltz, waltz_midi  # noqa: F401
