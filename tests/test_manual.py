"""The manual's snippets run, and what it links to, names or quotes is there."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import BUILD, GCONV, ROOT, STAND_IN, assert_close, on_device, run_onnxruntime
from package import gconv
from safetensors.numpy import load_file

README = ROOT / "README.md"
GUIDE = ROOT / "docs/guide.md"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
FOLDERS = "bench cli cmake converters examples include python schema scripts src testdata tests"

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    """Return the language and the text of each code block that names a language."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)


def chat_snippets():
    """These download a model."""
    return [block for block in blocks(GUIDE) if "gconv.transformers" in block[1]]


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


def run_shell(script, check):
    """Return what the script prints to either stream."""
    folders = (GCONV.parent, BUILD / "tests/bin", Path(sys.executable).parent, os.environ["PATH"])
    env = os.environ | on_device("cuda" if "cuda" in script else "cpu")
    result = subprocess.run(
        ["sh", "-e", "-c", f"exec 2>&1\n{script}"],
        env=env | {"PATH": os.pathsep.join(map(str, folders))},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert not check or result.returncode == 0, script + result.stdout
    return result.stdout


def follow(snippets):
    """Run snippets in order, as a reader would, and return the variables of the Python ones.

    Each command in an `sh` block must succeed. A `console` block is one command after "$ ", and
    then all that it prints, where "..." stands for any text. C++ is only quoted from built code.
    """
    names = {"__name__": "__main__"}
    for language, text in snippets:
        if language == "python":
            exec(text, names)
        elif language == "sh":
            run_shell(text, check=True)
        elif language == "console":
            command, quoted = text.removeprefix("$ ").split("\n", 1)
            printed = run_shell(command, check=False)
            pattern = ".*".join(map(re.escape, quoted.split("...")))
            assert re.fullmatch(pattern, printed, re.S), f"{command} prints:\n{printed}"
        else:
            assert language == "cpp"
    return names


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
    (_, set_up), *snippets = blocks(README)
    assert all(os.access(ROOT / line.split()[0], os.X_OK) for line in set_up.splitlines())

    names = follow(snippets)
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
    snippets = [block for block in blocks(GUIDE) if block not in chat_snippets()]
    names = follow(block for block in snippets if has_cuda or "--device cuda" not in block[1])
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
    follow(chat_snippets())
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
    examples = [text for page in PAGES for language, text in blocks(page) if language == "cpp"]
    assert examples and not [block for block in examples if " ".join(block.split()) not in code]


def test_the_references_have_every_public_name():
    pages = {" ": "cli.md", ".": "python.md", ":": "cpp.md"}
    for line in (ROOT / "tests/api/public_names.txt").read_text().splitlines():
        page = (ROOT / "docs/reference" / pages[line[len("gconv")]]).read_text()
        code = re.findall(r"```.*?```|`[^`]+`", page, re.S)
        documented = set(re.findall(r"[\w-]+", " ".join(code)))
        words = re.findall(r"[a-zA-Z-][\w-]*", re.sub(r"=[^,)]*|self|operator", "", line))
        assert set(words) <= documented, line
