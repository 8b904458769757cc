"""The part of `gconv view` that cli/view.cc hands over to, once it has checked the options."""

import argparse
import contextlib
import json
import sys
import threading
import webbrowser
from collections.abc import Sequence
from pathlib import Path

from gconv import _native
from gconv._error import Error
from gconv._viewer import overlays, web_app
from gconv._viewer.explorer_format import Pane
from gconv._viewer.server import Server


def open_model(path: Path, target: str | None = None, trace: Path | None = None) -> list[Pane]:
    """Return one pane, coloured by what `target` supports and by the times in `trace`."""
    module = _native.Module.load(path)
    listing, found = json.loads(module.graphs()), []
    if target is not None:
        report = json.loads(module.examine(target))
        found.append(
            overlays.support(listing, report, json.loads(module.origins(in_session=False)))
        )
    if trace is not None:
        found.append(overlays.times(listing, trace, json.loads(module.origins(in_session=True))))
    return [Pane(path.name, listing, found)]


def open_comparison(path: Path, other: Path) -> list[Pane]:
    """Return a pane for each model, coloured by how it differs from the other."""
    a, b = _native.Module.load(path), _native.Module.load(other)
    panes = []
    for title, here, there in ((f"{path.name} (A)", a, b), (f"{other.name} (B)", b, a)):
        listing = json.loads(here.graphs_as_compared(there))
        overlay = overlays.differences(listing, json.loads(here.diff(there)))
        panes.append(Pane(title, listing, [overlay]))
    return panes


def _serve(arguments: argparse.Namespace) -> None:
    folder = web_app.find()
    if arguments.other is None:
        panes = open_model(arguments.model, arguments.target, arguments.trace)
    else:
        panes = open_comparison(arguments.model, arguments.other)
    with Server(web_app.site(folder, panes), arguments.port) as server:
        print(server.url, flush=True)
        print("gconv: the viewer is at that address until you press Ctrl-C", file=sys.stderr)
        if not arguments.no_browser:
            # Some browsers' commands return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
        server.serve_forever()


def main(words: Sequence[str]) -> int:
    """Serve until interrupted, and return the exit code."""
    parser = argparse.ArgumentParser()
    for option in ("--model", "--trace", "--other"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--target")
    parser.add_argument("--port", type=int)
    parser.add_argument("--no-browser", action="store_true")
    try:
        with contextlib.suppress(KeyboardInterrupt):
            _serve(parser.parse_args(words))
    except Error as error:
        print(f"gconv: {error}", file=sys.stderr)
        return int(error.code)
    return 0
