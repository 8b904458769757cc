"""Every later gconv reads the files that were frozen when each feature was added."""

import hashlib
import shutil

import numpy as np
import pytest
import torch
from harness import ROOT
from package import assert_near, gconv
from safetensors.torch import load_file
from stored_code import falls_back, runs_stored_code
from torch import nn

FOLDER = ROOT / "testdata/compat/features"
EXPECTED = load_file(FOLDER / "expected.safetensors")
X = EXPECTED["x"]


@pytest.mark.parametrize(
    ("feature", "file_sha256", "content_id"),
    [
        ("checkpoint", "50e7a428910c58dd", "f043b36814da32c6"),
        ("files", "86065265ad012fc1", "aa670447fe19b27a"),
        ("gradients", "aa9c9bfb28c3d546", "4d6174c915f2a995"),
        ("methods", "7d8078990f546d0c", "13483f12a0a46e2e"),
        ("module-tree", "6166d1f473df227e", "4658b56dd404803f"),
    ],
)
def test_an_archive_is_as_it_was_frozen(feature, file_sha256, content_id):
    path = FOLDER / f"{feature}.gmod"
    assert hashlib.sha256(path.read_bytes()).hexdigest().startswith(file_sha256)
    assert gconv.verify(path)["content_id"].startswith(content_id)
    assert feature in gconv.inspect(path)["features"]


def test_files():
    assert gconv.files(FOLDER / "files.gmod") == {"a/labels.txt": b"cat\n", "empty": b""}


def test_methods():
    loaded, session = gconv.load(FOLDER / "methods.gmod"), gconv.Session(FOLDER / "methods.gmod")
    for forward, encode in ((loaded, loaded.encode), (session, session.methods["encode"])):
        assert_near(forward(X), EXPECTED["forward"])
        assert_near(encode(X), EXPECTED["code"])
        assert_near(encode(X, squash=True), EXPECTED["squashed"])


def test_methods_as_readable_code(tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    loaded = gconv.load((tmp_path / "methods.txt").rename(tmp_path / "methods.py"))
    assert_near([loaded(X), loaded.encode(X)], [EXPECTED["forward"], EXPECTED["code"]])


@pytest.mark.parametrize("name", ["module-tree.gmod", "module-tree.txt"])
def test_a_module_tree(name):
    expected, loaded = load_file(FOLDER / "module-tree.expected"), gconv.load(FOLDER / name)
    x = expected["x"]
    assert type(loaded.head) is nn.Linear
    assert_near(gconv.Session(FOLDER / name)(x), expected["eval"])
    assert_near([loaded(x), loaded.block(x, 2.0)], [expected["eval"], expected["block"]])
    assert_near(loaded.train()(x), expected["train"])


@pytest.mark.parametrize("name", ["classes.gmod", "onnx-classes.onnx"])
def test_readable_classes(name):
    expected, code = load_file(FOLDER / "classes.expected"), (FOLDER / name).with_suffix(".txt")
    assert "GCONV_FORMAT = 2" in code.read_text()
    assert gconv.diff(FOLDER / name, code) == []
    assert_near(
        [gconv.Session(code)(expected["x"]), gconv.load(code)(expected["x"])], [expected["y"]] * 2
    )


def test_a_history():
    expected, folder = torch.arange(5000, dtype=torch.int32) * 48271 % 65521, FOLDER / "history"
    expected += torch.arange(5000) % 700 < 3
    assert "sparse" in gconv.inspect(folder / "2.gmod")["features"]
    assert torch.equal(gconv.load(folder / "2.gmod")["w"], expected)
    assert [step["previous"] for step in gconv.log(folder)] == ["0.gmod", "1.gmod"]


@pytest.mark.parametrize("name", ["gradients.gmod", "gradients.txt"])
def test_gradients_and_found_variants(name):
    expected, loaded = load_file(FOLDER / "gradients.expected"), gconv.load(FOLDER / name)
    x = expected["x"]
    for run in (loaded, gconv.Session(FOLDER / name)):
        assert_near([run(x), run(x[:1])], [expected["result"], expected["one"]])
    loaded(x).sum().backward()
    assert_near(loaded.first.weight.grad, expected["gradient"])
    loaded.gain = 0.5
    assert_near(loaded(x), expected["changed"])
    torch.testing.assert_close(loaded.bfloat16()(x.bfloat16()), expected["bf16"])


def test_machine_code():
    path, expected = FOLDER / "precompiled.gmod", load_file(FOLDER / "module-tree.expected")
    assert hashlib.sha256(path.read_bytes()).hexdigest().startswith("1d7b30a06afdc24c")
    assert gconv.verify(path)["digest"].startswith("1b402060f8dae75a")
    (piece,) = gconv.inspect(path)["precompiled"]
    assert piece["method"] == "forward"
    with runs_stored_code() if piece["suits"] else falls_back(piece["reason"]):
        assert_near(gconv.load(path, trust_kernels=True)(expected["x"]), expected["eval"])


@pytest.mark.parametrize("runtime", ["gconv", "torch"])
def test_a_transformers_model(runtime):
    from gconv import transformers

    path, expected = FOLDER / "transformers.gmod", load_file(FOLDER / "transformers.expected")
    assert hashlib.sha256(path.read_bytes()).hexdigest().startswith("560bb3dd6b246c90")
    model = transformers.load(path, runtime=runtime)
    assert model.generate(expected["prompt"], max_new_tokens=12).equal(expected["tokens"])


class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(4, 2), nn.Linear(2, 4)

    def forward(self, x):
        return self.decoder(self.encoder(x))


def test_a_checkpoint_resumes():
    model, generator = Coder(), torch.Generator()
    optimizer = torch.optim.Adam(model.parameters(), lr=1)
    objects = {"model": model, "optimizer": optimizer, "generator": generator}
    swapped, numbers, half, large = gconv.load(FOLDER / "checkpoint.gmod", into=objects)["data"]
    model(torch.randn(3, 4, generator=generator)).sum().backward()
    optimizer.step()
    assert_near(model(X), EXPECTED["after a further step"])
    np.testing.assert_array_equal(swapped, np.array([[1, 2]], ">i2"), strict=True)
    np.testing.assert_array_equal(numbers, np.arange(3.0), strict=True)
    assert (type(half), half, large) == (np.float16, 0.5, -(2**70))
