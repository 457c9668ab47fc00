"""Components written in JavaScript, and the Python functions that they call.

A component is a module of `web/` whose default export is a class:

    constructor(root, data, host)   root is an empty element in a shadow DOM
    update(data)                    optional: without it, new data makes a new instance
    destroy()                       optional

`host.call(name, arguments)` runs an `endpoint` without running the page again, which is what makes
an edit fast. `host.setState(value)` does run it again, and `mount` then returns the value.
"""

import json
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from corpus.errors import CorpusError

_WEB = files("corpus.dashboards") / "web"
_PREFIX = "/corpus-dashboard"
_endpoints: dict[str, Callable[..., Any]] = {}


def endpoint[Endpoint: Callable[..., Any]](function: Endpoint) -> Endpoint:
    """Register `function` for components to call by name, with JSON, and return it."""
    _endpoints[function.__name__] = function
    return function


def mount(module: str, data: object, *, key: str, styles: Sequence[str] = ()) -> Any:
    """Show the component `web/MODULE.js` with `web/base.css` and `styles`, and return its state."""
    payload = {
        "base": _PREFIX,
        "module": module,
        "styles": ["base", *styles],
        "json": _to_json(data),
    }
    return _register_loader()(key=key, data=payload, on_state_change=lambda: None).get("state")


def build_routes() -> list[BaseRoute]:
    """Return the routes that serve the scripts and call the endpoints."""
    return [
        Mount(f"{_PREFIX}/web", _UncachedFiles(directory=str(_WEB))),
        Route(f"{_PREFIX}/call/{{name}}", _call_endpoint, methods=["POST"]),
    ]


class _UncachedFiles(StaticFiles):
    """After an upgrade, a browser must not run its copy of the old scripts."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["cache-control"] = "no-cache"
        return response


@cache
def _register_loader() -> Callable[..., Any]:
    script = (_WEB / "loader.js").read_text(encoding="utf-8")
    return st.components.v2.component("corpus", js=script)


async def _call_endpoint(request: Request) -> Response:
    function = _endpoints.get(request.path_params["name"])
    if function is None:
        return JSONResponse({"error": "The dashboard was upgraded. Reload this page."}, 404)
    arguments = await request.json()
    try:
        body = await run_in_threadpool(lambda: _to_json({"result": function(**arguments)}))
    except CorpusError as error:
        body = _to_json({"error": str(error), "kind": type(error).__name__})
    return Response(body, media_type="application/json")


def _to_json(value: object) -> str:
    return json.dumps(value, default=_from_numpy, separators=(",", ":"), allow_nan=False)


def _from_numpy(value: Any) -> object:
    if value.dtype.kind == "f":
        return np.ma.masked_invalid(np.round(value, 4)).tolist()
    return value.tolist()
