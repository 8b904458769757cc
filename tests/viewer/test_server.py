"""`gconv view` as a process and as a server, with a small substitute for Model Explorer's app."""

import http.client
import json
import sys
import time
import urllib.parse
from pathlib import Path

import pytest
from harness import DIGITS, gconv
from viewer import environment, viewing

pytest.importorskip("package")  # It skips unless the Python package is built.

MODEL = DIGITS / "model.onnx"
PAGE = """<head><link rel="preconnect" href="https://fonts.invalid" crossorigin>
<style>@font-face{src:url(https://fonts.invalid/a)}@font-face{src:url(/files/b)}</style></head>"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (app := site / "model_explorer/web_app").mkdir(parents=True)
    (app.parent / "__init__.py").write_text("raise SystemExit('it must not be imported')")
    (app / "index.html").write_text(PAGE)
    (app / "main.js").write_text("start()")
    return environment(site)


@pytest.fixture(scope="module")
def port(env):
    with viewing(MODEL, "--for", "cpu", "--no-browser", env=env) as url:
        yield urllib.parse.urlsplit(url).port


def request(port, target, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(method, target, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.headers, response.read().decode()


def test_the_address_leads_to_the_app_and_the_model(port):
    status, headers, _ = request(port, "/")
    assert status == 302
    (state,) = urllib.parse.parse_qs(urllib.parse.urlsplit(headers["Location"]).query)["data"]
    assert json.loads(state)["models"] == [{"url": "graphs://model.onnx/0"}]
    assert request(port, "/main.js")[2] == "start()"
    (graph,) = json.loads(request(port, "/api/v1/load_graphs_json?graph_index=0")[2])["graphs"]
    content = json.loads(request(port, "/api/v1/load_node_data?node_data_index=0")[2])["content"]
    operators = {node["id"] for node in graph["nodes"] if node["label"].startswith("onnx.")}
    assert operators and json.loads(content)[graph["id"]]["results"].keys() == operators


def test_the_page_neither_names_nor_may_use_another_host(port):
    _, headers, page = request(port, "/?data=any")
    assert "fonts.invalid" not in page and "/files/b" in page
    assert headers["Content-Security-Policy"].startswith("default-src 'self';")


def test_it_listens_on_the_loopback_address_alone(port):
    rows = [
        line.split()
        for table in Path("/proc/net").glob("tcp*")
        for line in table.read_text().splitlines()
    ]
    listening = [row[1] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]
    assert listening == [f"0100007F:{port:04X}"]


def test_no_other_file_is_offered(port, env):
    package = Path(env["PYTHONPATH"].rpartition(":")[2], "model_explorer/__init__.py")
    targets = "/../__init__.py", "/%2e%2e/__init__.py", f"/{package}", "/index.html"
    for target in (*targets, f"/api/v1/read_text_file?path={package}"):
        assert request(port, target)[0] == 404, target
    assert request(port, "/apipost/v1/upload", "POST")[0] == 501


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("other.invalid", 403), ("localhost.other.invalid", 403), ("", 403)],
)
def test_only_its_own_host_is_answered(port, host, status):
    assert request(port, "/api/v1/load_graphs_json?graph_index=0", Host=host)[0] == status


def test_a_port_that_is_taken(port, env):
    assert "--port" in gconv("view", MODEL, "--port", port, env=env, code=2).stderr


def test_it_opens_the_users_browser(env, tmp_path):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}.new && mv {opened}.new {opened}\n')
    browser.chmod(0o755)
    with viewing(MODEL, env=env | {"BROWSER": str(browser)}) as url:
        deadline = time.monotonic() + 30
        while not opened.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        assert opened.read_text().strip() == url


def test_nothing_is_imported_from_the_current_folder(env, tmp_path):
    for name in ("gconv", "json", "model_explorer"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    with viewing(MODEL, "--no-browser", env=env, cwd=tmp_path):
        assert not (tmp_path / "ran").exists()


def test_failures_have_their_exit_codes(env):
    assert "No such file" in gconv("view", "absent.gmod", env=env, code=3).stderr
    assert "must be cpu" in gconv("view", MODEL, "--for", "tpu", env=env, code=2).stderr
    assert "excludes" in gconv("view", MODEL, "--diff", MODEL, "--for", "cpu", code=2).stderr


@pytest.mark.parametrize("missing", ["Python,", "gconv's Python package", "Model Explorer"])
def test_what_is_missing_comes_with_the_line_that_installs_it(missing, tmp_path):
    python = tmp_path / "python"
    if missing != "Python,":
        python.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')  # It has no packages.
        python.chmod(0o755)
    env = environment() if missing == "Model Explorer" else {"PYTHONPATH": ""}
    result = gconv("view", MODEL, env=env | {"GCONV_PYTHON": str(python)}, code=4)
    assert f"view needs {missing}" in result.stderr
    assert "pip install 'gconv[view]'" in result.stderr
