"""The Studies page."""

import re

import pytest
from playwright.sync_api import expect

from corpus.workflows.studies.registry import STUDIES
from tests.dashboards.helpers import download_notes


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_draws_its_charts(demo_server, visit, study):
    page = visit(demo_server, "studies", study=study)

    expect(
        page.get_by_test_id("stVegaLiteChart").first.locator(".role-mark path").first
    ).to_be_attached()


def test_charts_past_the_fourth_are_drawn_on_request(demo_server, visit):
    page = visit(demo_server, "studies", study="tempo")
    charts = page.get_by_test_id("stVegaLiteChart")
    switch = page.get_by_text(re.compile(r"All \d+ charts"))
    chart_count = int(switch.inner_text().split()[1])
    expect(charts).to_have_count(4)

    switch.click()

    expect(charts).to_have_count(chart_count)


def test_an_average_can_be_heard_and_downloaded(demo_server, visit):
    page = visit(demo_server, "studies", study="average")

    page.get_by_role("radio", name="Listen").click()
    page.get_by_role("button", name="▶ Play").click()

    expect(page.get_by_role("button", name="■ Stop")).to_be_enabled()
    assert len(download_notes(page)) > 100
