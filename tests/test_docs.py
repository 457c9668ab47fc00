"""The manual's links resolve, and its generated pages are current."""

import re
import runpy
from pathlib import Path

import pytest

from corpus.cli.main import iter_task_groups

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GENERATED_PAGES = runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)

    assert broken_links == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")

    assert [page for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme] == []


def test_the_command_reference_lists_every_command():
    reference = (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")

    listed = set(re.findall(r"^### ([a-z-]+)", reference, re.MULTILINE))

    assert listed == {name for group in iter_task_groups() for name in group.commands}


@pytest.mark.parametrize("name", GENERATED_PAGES)
def test_a_generated_page_is_current(name):
    actual = (ROOT / "docs" / name).read_text(encoding="utf-8")

    assert actual == GENERATED_PAGES[name](), "Run python docs/generate.py"
