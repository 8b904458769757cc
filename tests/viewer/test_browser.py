"""`gconv view` in Firefox, with Model Explorer's real app."""

import contextlib
import time

import onnx
import pytest
import torch
from harness import convert, provision
from harness import gconv as command_line
from onnx import helper
from onnx_cases import parse
from package import gconv
from viewer import dead_end_proxy, environment, start_firefox, viewing

pytestmark = pytest.mark.full

MARKUP = "<img id=injected src=x onerror=alert(1)><b id=injected>"


class Browser:
    def __init__(self, driver, env, outside_requests):
        self.driver, self.env, self.outside_requests = driver, env, outside_requests

    @contextlib.contextmanager
    def viewing(self, *arguments):
        """Whatever is done meanwhile, the page asks nothing of other hosts, nor even tries to."""
        with viewing(*arguments, "--no-browser", env=self.env) as url:
            self.driver.get(url)
            yield
            requested = self.script(
                "return performance.getEntriesByType('resource').map(e => e.name)"
            )
            assert requested and all(name.startswith((url, "data:")) for name in requested)
            assert self.outside_requests == []

    def script(self, text):
        return self.driver.execute_script(text)

    def until(self, find):
        deadline = time.monotonic() + 120
        while not (found := find()):
            assert time.monotonic() < deadline, self.text()
            time.sleep(0.2)
        return found

    def text(self):
        return " ".join(self.script("return document.body.innerText").split())

    def shows(self, *texts):
        self.until(lambda: all(text in self.text() for text in texts))

    def find(self, selector, text=""):
        def matching():
            elements = self.driver.find_elements("css selector", selector)
            return [each for each in elements if text in each.text]

        return self.until(matching)[0]

    def select(self, label):
        """Search for a node, and select it with a click while Alt is down."""
        self.find("search-bar input").send_keys(label)
        self.driver.execute_script(
            "arguments[0].dispatchEvent(new MouseEvent('click', {altKey: true, bubbles: true}))",
            self.find(".search-results-container .node-label", label),
        )


@pytest.fixture(scope="module")
def browser():
    folder = provision("browser")
    with dead_end_proxy() as (port, requests), start_firefox(folder, port) as driver:
        yield Browser(driver, environment(folder / "viewer"), requests)


def save(path, activation, name="block"):
    torch.manual_seed(0)
    net = torch.nn.Sequential()
    net.add_module(name, torch.nn.Sequential(torch.nn.Linear(4, 8), activation))
    gconv.save(
        torch.compile(net, mode="max-autotune"), path, (torch.ones(2, 4),), dynamic_shapes=[{}]
    )
    return path


@pytest.mark.parametrize(
    ("suffix", "operator", "texts"),
    [
        (".gmod", "aten.linear", ("source", "block/0")),
        (".py", "aten.linear", ("source", "block/0")),
        (".onnx", "onnx.Gemm", ("transB", "block/0")),
    ],
)
def test_each_format_opens_with_its_colours(browser, suffix, operator, texts, tmp_path):
    model = convert(save(tmp_path / "saved.gmod", torch.nn.ReLU()), tmp_path / f"model{suffix}")
    command_line("run", model, "--trace", tmp_path / "t.json", "--repeat", 2)
    with browser.viewing(model, "--for", "cuda", "--trace", tmp_path / "t.json"):
        browser.shows("#supported", "time in microseconds", "Sum")
        if suffix != ".onnx":
            browser.shows('compile mode "max-autotune"')
        browser.select(operator)
        browser.shows("f32[2, 8]", "support for cuda supported", *texts)


def test_two_models_are_side_by_side(browser, tmp_path):
    a, b = save(tmp_path / "a.gmod", torch.nn.ReLU()), save(tmp_path / "b.gmod", torch.nn.Tanh())
    with browser.viewing(a, "--diff", b):
        browser.shows("aten.relu changed", "aten.tanh changed")
        browser.until(
            lambda: browser.script("return document.querySelectorAll('webgl-renderer').length") == 2
        )


def test_names_stay_text(browser, tmp_path):
    model = parse("g (float[n] x) => (y) { y = local.Odd<note='?'>(x) }".replace("'", '"'))
    (node,), (given,) = model.graph.node, model.graph.input
    node.op_type, node.name = f"Odd{MARKUP}", f"/group{MARKUP}/node{MARKUP}"
    node.attribute[0].name, node.attribute[0].s = f"key{MARKUP}", f"text{MARKUP}".encode()
    node.input[0] = given.name = f"input{MARKUP}"
    given.type.tensor_type.shape.dim[0].dim_param = f"size{MARKUP}"
    onnx.save(model, path := tmp_path / f"file{MARKUP}.onnx")
    with browser.viewing(path, "--for", "cpu"):
        browser.shows(f"file{MARKUP}", f"group{MARKUP}")
        browser.select("local.Odd")
        browser.shows(*(word + MARKUP for word in ("Odd", "node", "key", "text", "input", "size")))
        assert browser.script("return document.querySelectorAll('#injected').length") == 0


@pytest.mark.parametrize("in_groups", [True, False])
def test_a_model_of_5000_nodes(browser, in_groups, tmp_path):
    model = parse("g (float[2] v0) => (float[2] v5000) { v5000 = Erf(v4999) }")
    for i in range(4999):
        name = f"/layer{i // 50}/Relu_{i}" if in_groups else ""
        model.graph.node.insert(i, helper.make_node("Relu", [f"v{i}"], [f"v{i + 1}"], name))
    onnx.save(model, tmp_path / "long.onnx")
    with browser.viewing(tmp_path / "long.onnx", "--for", "cpu"):
        browser.shows("op node count 5002", "5000 of 5000 nodes", "#supported")
        browser.select("onnx.Erf")
        browser.shows("v4999", "support for cpu supported")
