"""Model Explorer's web app, and the answers to the requests that it makes.

Its Python is never imported. Its own server reads any file that it is asked for, and looks for
newer versions of itself.
"""

import importlib.util
import json
import mimetypes
import re
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from gconv._error import Code, Error
from gconv._viewer import explorer_format
from gconv._viewer.explorer_format import Pane
from gconv._viewer.server import Resource, Site

# Web fonts, which the app also has copies of, and the link that connects to their host early.
_REMOTE = re.compile(r"<link[^>]*https://[^>]*>|@font-face\s*\{[^}]*https://[^}]*\}")
# The page enables its style sheet from an inline script, which the server's policy forbids.
_DEFERRED = re.compile(r' media="print" onload="[^"]*"')
# The app's own reader of converted graphs, which it uses only if the server lists it.
_JSON_ADAPTER = {"type": "adapter", "id": "builtin_json", "name": "JSON", "fileExts": ["json"]}


def find() -> Path:
    """Return the folder of the app's files."""
    spec = importlib.util.find_spec("model_explorer")
    if spec is None or spec.origin is None:
        raise Error(Code.UNSUPPORTED, "view needs Model Explorer. Run pip install 'gconv[view]'.")
    return Path(spec.origin).with_name("web_app")


def site(folder: Path, panes: Sequence[Pane]) -> Site:
    """Return all that is served: the app in `folder`, opened on the panes side by side."""
    resources = {
        f"/{path.relative_to(folder).as_posix()}": _file(path)
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".html"
    }
    resources["/defaults.js"] = _file(Path(__file__).with_name("defaults.js"))
    resources["/api/v1/get_extensions"] = _json([_JSON_ADAPTER])
    for index, pane in enumerate(panes):
        graphs = explorer_format.graphs(pane)
        resources[f"/api/v1/load_graphs_json?graph_index={index}"] = _json(graphs)
    overlays = [(pane, overlay) for pane in panes for overlay in pane.overlays]
    for index, (pane, overlay) in enumerate(overlays):
        content = json.dumps(explorer_format.node_data(pane, overlay))
        resources[f"/api/v1/load_node_data?node_data_index={index}"] = _json({"content": content})
    state = {
        "models": [{"url": f"graphs://{pane.title}/{i}"} for i, pane in enumerate(panes)],
        "nodeData": [f"node_data://{each.name}/{i}" for i, (_, each) in enumerate(overlays)],
        "nodeDataTargets": [pane.title for pane, _ in overlays],
        "uiState": {"paneStates": [_pane_state(pane, 1 / len(panes)) for pane in panes]},
    }
    return Site(_page(folder), f"data={urllib.parse.quote(json.dumps(state))}", resources)


def _pane_state(pane: Pane, width: float) -> dict[str, object]:
    return {
        "selectedCollectionLabel": pane.title,
        "selectedGraphId": pane.main_graph_id,
        "selectedNodeId": "",
        "deepestExpandedGroupNodeIds": [],
        "widthFraction": width,
    }


def _page(folder: Path) -> Resource:
    text = _DEFERRED.sub("", _REMOTE.sub("", (folder / "index.html").read_text("utf-8")))
    text = text.replace("</head>", '<script src="defaults.js"></script></head>')
    return Resource("text/html; charset=utf-8", text.encode())


def _file(path: Path) -> Resource:
    return Resource(mimetypes.guess_type(path)[0] or "application/octet-stream", path.read_bytes())


def _json(value: object) -> Resource:
    return Resource("application/json", json.dumps(value).encode())
