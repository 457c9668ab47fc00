"""The Annotations page."""

from playwright.sync_api import expect

from benchmarks.browser import ScoreViewDriver
from corpus.workflows.curation.history import get_last_revision
from tests.dashboards.helpers import fetch_rows

PIECE = "demo/mozart_k545"


def test_annotations_are_corrected_on_the_score(demo_server, visit):
    store = demo_server.store
    (first, _), (second, quarter) = fetch_rows(
        store,
        "SELECT score_note_id, written_quarter FROM notes WHERE is_melody"
        " AND performance = 'demo/mozart_k545_synthetic1' ORDER BY onset_quarter LIMIT 2",
    )
    first_revision = get_last_revision(store)
    score_view = ScoreViewDriver(visit(demo_server, "annotations", piece=PIECE))
    expect(score_view.root.locator("g.note[style*=selected]").first).to_be_attached()

    score_view.click_in_score(first)
    score_view.press(*["Shift+ArrowRight"] * 3, "f")
    score_view.click_in_score(second)
    for key, typed in (("h", "V65"), ("c", "pac"), ("e", "Fb5")):
        score_view.press(key)
        score_view.page.keyboard.type(typed + "\n")
    score_view.press("m", "b", "d", ".", ".")
    expect(score_view.readout).to_contain_text("The downbeat")
    expect(score_view.message).to_contain_text(f"Revision {first_revision + 9}")

    corrections_query = (
        "SELECT kind, label, written_quarter FROM score_labels WHERE origin = 'person'"
    )
    assert set(fetch_rows(store, corrections_query)) == {
        ("phrase", None, 0),
        ("harmony", "V65", quarter),
        ("cadence", "PAC", quarter),
        ("spelling", "Fb5", quarter),
        ("melody", "false", quarter),
    }
    assert fetch_rows(store, "SELECT label FROM time_labels WHERE origin = 'person'") == [
        ("downbeat",)
    ]
    score_view.root.locator(".chip.harmony.person").click()
    expect(score_view.readout).to_contain_text("corrected by a person")
    score_view.press("Delete")
    expect(score_view.root.locator(".chip.harmony.person")).to_have_count(0)
