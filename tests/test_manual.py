"""The manual's snippets run, and what it links to, names or quotes is there."""

import itertools
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import BUILD, GCONV, ROOT, STAND_IN, assert_close, on_device, run_onnxruntime
from manual import blocks, follow, guide_sections
from package import gconv
from safetensors.numpy import load_file

README = ROOT / "README.md"
CHAT = "Chat with a language model"
# These need downloads. tests/test_sharing.py has the last two.
FULL_SECTIONS = CHAT, "Sign an archive", "Carry an archive in an OCI registry"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
FOLDERS = "bench cli cmake converters examples include python schema scripts src testdata tests"

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https://)([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page)))


def sources(*patterns):
    paths = (path for top in FOLDERS.split() for x in patterns for path in (ROOT / top).rglob(x))
    return [path.read_text() for path in paths if path.is_file()]


def of_the_build(script):
    """The environment in which a script finds this build's programs."""
    folders = (GCONV.parent, BUILD / "tests/bin", Path(sys.executable).parent, os.environ["PATH"])
    device = on_device("cuda" if "cuda" in script else "cpu")
    return os.environ | device | {"PATH": os.pathsep.join(map(str, folders))}


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def inductor_options(monkeypatch):
    """Run eagerly what is not precompiled, which saves time, and list the options of each."""
    from torch._inductor.compile_fx import compile_fx as real
    from torch._inductor.virtualized import V

    seen = []

    def compile_fx(graph, inputs, config_patches=None, **others):
        if V.aot_compilation is True:
            return real(graph, inputs, config_patches=config_patches, **others)
        seen.append(config_patches)
        return graph.forward

    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", compile_fx)
    torch.compiler.reset()
    yield seen
    torch.compiler.reset()


@pytest.mark.usefixtures("empty_folder", "inductor_options")
def test_the_readmes_examples():
    (_, set_up), *snippets = blocks(README.read_text())
    assert all(os.access(ROOT / line.split()[0], os.X_OK) for line in set_up.splitlines())

    names = follow(snippets, of_the_build)
    x = names["x"]
    with torch.no_grad():
        expected, loaded = names["model"](x), names["loaded"](x)
    assert_close(loaded, expected)
    assert_close(names["y"], expected)

    # Its inputs are generated, and whatever they are, each row of a softmax sums to 1.
    assert_close(load_file("y.safetensors")["output_0"].sum(1), expected.sum(1))
    assert_close(run_onnxruntime("model.onnx", {"input": x.numpy()})["output_0"], expected)
    assert_close(gconv.Session("new.gmod")(x), expected)
    report = gconv.inspect("new.gmod")
    assert report["compile"][0]["mode"] == "max-autotune"
    assert report["precompiled"][0]["suits"]
    gconv.convert("model.gmod", "same.gmod", base="model.gmod", compress=True)
    assert report["stored_bytes"] == gconv.inspect("same.gmod")["stored_bytes"], "no weight is new"


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_the_guide(inductor_options):
    has_cuda = (STAND_IN / "libcuda.so.1").exists()
    left_out = FULL_SECTIONS if has_cuda else (*FULL_SECTIONS, "Run on a GPU")
    sections = [snippets for title, snippets in guide_sections().items() if title not in left_out]
    names = follow(itertools.chain(*sections), of_the_build)
    x, tuned, original = names["x"], names["model"], names["Classifier"]()
    original.load_state_dict(torch.load("checkpoint.pt")["model"])

    with torch.no_grad():
        expected, of_ones = original(x), original(torch.ones(32, 64))
        assert_close(names["logits"].detach(), of_ones)
        assert_close(names["at_once"], of_ones)
        assert inductor_options[0]["max_autotune"], "the loaded module compiles as it was saved"
        assert isinstance(names["restored"], names["Classifier"])
        compilations = len(inductor_options)
        assert_close(names["restored"](x), expected)
        assert inductor_options[compilations]["max_autotune"]

        for name in ("embedding", "native"):
            assert_close(names[name].detach(), names["encoder"].embed(x, normalize=True))
        assert names["continued"]["step"] == 10
        assert names["continued"]["net"].head.weight.equal(names["run"]["net"].head.weight)
        assert names["labels"] == Path("assets/labels.txt").read_text().split() == ["cat", "dog"]

        assert isinstance(names["scores"], np.ndarray)
        assert_close(names["scores"], of_ones)
        assert names["code"] == 2
        assert_close(np.load("y.npy"), expected)
        assert json.loads(Path("profile.json").read_text())["traceEvents"]
        if has_cuda:
            assert gconv.inspect("ready.gmod")["kernels"]["sm_90"]

        assert_close(run_onnxruntime("model.onnx", {"x": x.numpy()})["output_0"], expected)
        assert_close(gconv.Session("imported.gmod")(x), expected)
        assert_close(gconv.Session("trained.onnx")(x), names["imported"](x))
        assert_close(load_file("weights.safetensors")["head.weight"], original.head.weight.detach())
        assert torch.equal(names["bias"], original.head.bias)
        assert torch.equal(names["resumed"].head.weight, original.head.weight)
        with_tanh = original.head(original.hidden(x).tanh())
        assert_close(gconv.Session("edited.gmod")(x), with_tanh)

        assert not torch.equal(tuned.head.weight, original.head.weight)
        assert gconv.inspect("tuned.gmod")["stored_bytes"] <= tuned.head.weight.nbytes
        assert gconv.inspect("standalone.gmod")["base"] is None
        for archive in ("tuned.gmod", "standalone.gmod"):
            assert_close(gconv.Session(archive)(x), tuned(x))
        assert torch.equal(names["state"]["head.weight"], tuned.head.weight)
        assert_close(names["y"], tuned(x))


@pytest.mark.full
@pytest.mark.usefixtures("empty_folder")
def test_the_guides_chat(capsys):
    follow(guide_sections()[CHAT], of_the_build)
    assert "Paris" in capsys.readouterr().out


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
    named = re.findall(rf"[` ]((?:{'|'.join(FOLDERS.split())})/[\w./-]*\w)", page.read_text())
    assert not [name for name in named if not (ROOT / name).exists()]


def test_the_pages_that_the_code_names_exist():
    code = sources("*.h", "*.cc", "*.py", "*.fbs", "*.txt", "*.cmake", "*.sh")
    code += [path.read_text() for path in (ROOT / "scripts").iterdir() if path.is_file()]
    named = set(re.findall(r"\bdocs/[\w/-]+\.md", "".join(code)))
    assert named and not [name for name in named if not (ROOT / name).exists()]


def test_cpp_examples_are_quoted_from_code_that_is_built():
    code = " ".join(" ".join(sources("*.cc")).split())
    snippets = [block for page in PAGES for block in blocks(page.read_text())]
    examples = [text for language, text in snippets if language == "cpp"]
    assert examples and not [block for block in examples if " ".join(block.split()) not in code]


def test_the_references_have_every_public_name():
    pages = {" ": "cli.md", ".": "python.md", ":": "cpp.md"}
    for line in (ROOT / "tests/api/public_names.txt").read_text().splitlines():
        page = (ROOT / "docs/reference" / pages[line[len("gconv")]]).read_text()
        code = re.findall(r"```.*?```|`[^`]+`", page, re.S)
        documented = set(re.findall(r"[\w-]+", " ".join(code)))
        words = re.findall(r"[a-zA-Z-][\w-]*", re.sub(r"=[^,)]*|self|operator", "", line))
        assert set(words) <= documented, line
