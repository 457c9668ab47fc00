"""The pages. A module of `corpus.dashboards.pages` adds one with the `page` decorator."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import corpus.dashboards.pages

type PageFunction = Callable[[], None]


@dataclass(frozen=True)
class Page:
    """A registered page. With `needs_data`, an empty store shows a notice instead."""

    show: PageFunction
    title: str
    icon: str
    order: int
    needs_data: bool

    @property
    def path(self) -> str:
        """The page's address, which is the name of its module."""
        return self.show.__module__.rpartition(".")[2]


_pages: list[Page] = []


def page(
    title: str, *, icon: str, order: int, needs_data: bool = True
) -> Callable[[PageFunction], PageFunction]:
    """Return a decorator that adds a page.

    `icon` names a Material symbol, and a lower `order` comes earlier in the menu.
    """

    def register(show: PageFunction) -> PageFunction:
        _pages.append(Page(show, title, icon, order, needs_data))
        return show

    return register


@cache
def list_pages() -> list[Page]:
    """Return every page, in the order of the menu."""
    for module in pkgutil.iter_modules(corpus.dashboards.pages.__path__):
        importlib.import_module(f"corpus.dashboards.pages.{module.name}")
    return sorted(_pages, key=lambda entry: entry.order)
