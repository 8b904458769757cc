"""The README's examples run, and what the manual links to, names or quotes is there."""

import os
import re
import subprocess

import pytest
import torch
from harness import GCONV, ROOT, assert_close, run_onnxruntime
from package import gconv
from safetensors.numpy import load_file

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
FOLDERS = "bench cli cmake converters examples include python schema scripts src testdata tests"

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https://)([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page)))


def sources(*patterns):
    paths = (path for top in FOLDERS.split() for x in patterns for path in (ROOT / top).rglob(x))
    return [path.read_text() for path in paths]


def test_the_readmes_examples(tmp_path, monkeypatch):
    (python,), (set_up, commands) = blocks(README, "python"), blocks(README, "sh")
    assert all(os.access(ROOT / line.split()[0], os.X_OK) for line in set_up.splitlines())

    monkeypatch.chdir(tmp_path)
    names = {}
    exec(python, names)
    x = names["x"]
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        expected, loaded = names["model"](x), names["loaded"](x)
    assert_close(loaded, expected)
    assert_close(names["y"], expected)

    monkeypatch.setenv("PATH", str(GCONV.parent), prepend=os.pathsep)
    subprocess.run(["sh", "-e", "-c", commands], check=True)
    # Its inputs are made up, and whatever they are, each row of a softmax sums to 1.
    assert_close(load_file("y.safetensors")["output_0"].sum(1), expected.sum(1))
    assert_close(run_onnxruntime("model.onnx", {"input": x.numpy()})["output_0"], expected)
    assert_close(gconv.Session("new.gmod")(x), expected)
    report = gconv.inspect("new.gmod")
    assert report["compile"][0]["mode"] == "max-autotune"
    assert report["stored_bytes"] <= x.nbytes, "only the example is not the base's"


def test_the_readme_lists_every_page():
    assert {ROOT / link for link in links(README)} >= set(PAGES) - {README}


@every_page
def test_links_resolve(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


@every_page
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(rf"`((?:{'|'.join(FOLDERS.split())})/[\w./-]+)", page.read_text())
    assert not [name for name in named if not (ROOT / name).exists()]


def test_the_pages_that_the_code_names_exist():
    named = set(re.findall(r"\bdocs/[\w/-]+\.md", "".join(sources("*.h", "*.cc", "*.py", "*.fbs"))))
    assert named and not [name for name in named if not (ROOT / name).exists()]


def test_cpp_examples_are_quoted_from_code_that_is_built():
    code = " ".join(" ".join(sources("*.cc")).split())
    examples = [block for page in PAGES for block in blocks(page, "cpp")]
    assert examples and not [block for block in examples if " ".join(block.split()) not in code]


def test_the_references_have_every_public_name():
    pages = {" ": "cli.md", ".": "python.md", ":": "cpp.md"}
    for line in (ROOT / "tests/api/public_names.txt").read_text().splitlines():
        page = (ROOT / "docs/reference" / pages[line[len("gconv")]]).read_text()
        code = re.findall(r"```.*?```|`[^`]+`", page, re.S)
        documented = set(re.findall(r"[\w-]+", " ".join(code)))
        words = re.findall(r"[a-zA-Z-][\w-]*", re.sub(r"=[^,)]*|self|operator", "", line))
        assert set(words) <= documented, line
