"""The Play page."""

from playwright.sync_api import expect

from benchmarks.browser import wait_until_idle
from tests.dashboards.helpers import download_notes

MINUET = "demo/petzold_minuet"


def move_slider(page, name, key):
    """Move a slider, and wait for the curves to follow."""
    curves = page.get_by_test_id("stVegaLiteChart").last.locator(".mark-line path")
    shapes = "paths => paths.map(path => path.getAttribute('d'))"
    expect(curves).to_have_count(3)
    before = curves.evaluate_all(shapes)
    page.get_by_role("slider", name=name).press(key)
    expect(curves.nth(1)).not_to_have_attribute("d", before[1])
    wait_until_idle(page)


def test_sliders_shape_what_is_heard_downloaded_and_stored(demo_server, visit):
    page = visit(demo_server, "play", model="kth-default", piece=MINUET)
    for lane in ("Deadpan", "Model", "Pianist"):
        page.get_by_role("button", name=f"▶ {lane}").click()
        page.get_by_role("button", name="■ Stop").click()
    default_notes = download_notes(page)

    move_slider(page, "High loud", "End")
    louder_above = download_notes(page)
    move_slider(page, "Exaggeration", "Home")
    flat = download_notes(page)
    page.get_by_role("button", name="Store", exact=True).click()

    assert louder_above.velocity.std() > 1.5 * default_notes.velocity.std()
    assert flat.velocity.std() == 0
    expect(page.get_by_text("Stored as renderings/petzold_minuet/kth-default")).to_be_visible()
    with demo_server.store.read() as session:
        query = "SELECT DISTINCT velocity FROM notes WHERE dataset = 'renderings' AND is_melody"
        assert session.fetch_rows(query) == [(flat.velocity[0],)]


def test_a_model_is_learned_and_then_chosen(demo_server, visit):
    page = visit(demo_server, "play", piece=MINUET)

    page.get_by_role("button", name="Learn").click()
    page.get_by_role("textbox", name="Name").fill("<b>mine</b>")
    page.get_by_role("button", name="Learn the model").click()

    expect(page.get_by_text("Stored the model '<b>mine</b>'.")).to_be_visible()
    expect(page.get_by_role("slider", name="Phrase arch")).to_be_attached()
