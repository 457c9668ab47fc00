"""The Trees page."""

from playwright.sync_api import expect

from benchmarks.browser import click_row, select_option
from corpus.learning.trees.learner import TreeLearner
from corpus.learning.trees.settings import TreeSettings
from corpus.workflows.models import train_model
from corpus.workflows.trees import load_population


def test_a_user_evolves_trees_and_sees_them(demo_server, visit):
    page = visit(demo_server, "trees")

    select_option(page, "Method", "The paper's method, fitness 2")
    page.get_by_role("button", name="Evolve", exact=True).click()

    expect(page.get_by_text("Stored the model 'trees'.")).to_be_visible()
    expect(page.get_by_test_id("stVegaLiteChart")).to_have_count(3)
    expect(page.get_by_text("The whole model, on a performance that it learned")).to_be_visible()
    assert len(load_population(demo_server.store, "trees").ranked_trees) == 200


def test_a_click_in_the_population_shows_that_tree(demo_server, visit):
    train_model(
        demo_server.store,
        TreeLearner(TreeSettings.from_options(method="paper")),
        "demo",
        "<b>*mine*</b>",
    )
    page = visit(demo_server, "trees")
    expect(page.get_by_test_id("stVegaLiteChart").locator("svg.marks")).to_have_count(3)
    picture = page.get_by_test_id("stImage").locator("img")
    first = picture.get_attribute("src")

    click_row(page.get_by_test_id("stDataFrame").last, 2)

    expect(page.get_by_role("heading", name="Tree of rank 3")).to_be_visible()
    expect(picture).not_to_have_attribute("src", first)
    expect(picture).not_to_have_js_property("naturalWidth", 0)
    expect(page.get_by_text("The tree of rank 3, on a performance")).to_be_visible()
