"""Another program changes a file that gconv has open. The old model, or an error, must come."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from harness import assert_close
from onnx_cases import parse, rand
from package import gconv, raises
from safetensors.numpy import save_file

SIZE = 600  # More than a reader takes in with a header.
X = rand(2, SIZE, seed=99)
CHANGED = "has been changed since it was opened"


def weights_of(seed):
    return {"a": rand(SIZE, SIZE, seed=seed), "b": rand(SIZE, seed=seed + 1)}


def result_of(seed):
    weights = weights_of(seed)
    return X @ weights["a"] + weights["b"]


def write(kind, folder, seed):
    """Write one kind of model. Return the file to open, and the one that holds the weights."""
    folder.mkdir()
    weights, path = weights_of(seed), folder / f"m.{kind}"
    graph = f"g (float[n, {SIZE}] x) => (float[n, {SIZE}] y) {{ p = MatMul(x, a) y = Add(p, b) }}"
    onnx.save(parse(graph, weights), folder / "m.onnx")
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    if kind == "external":
        onnx.save(parse(graph, weights), path, "protobuf", save_as_external_data=True, location="w")
        return path, folder / "w"
    if kind == "py":
        gconv.convert(folder / "m.onnx", path)
        return path, next(folder.glob("*.safetensors"))
    if kind == "base":
        gconv.convert(folder / "m.onnx", folder / "base.gmod")
        gconv.convert(folder / "m.onnx", folder / "m.gmod", base=folder / "base.gmod")
        return folder / "m.gmod", folder / "base.gmod"
    if kind in ("gmod", "compressed"):
        path = folder / "m.gmod"
        gconv.convert(folder / "m.onnx", path, compress=kind == "compressed")
    elif kind == "pt2":
        linear = torch.nn.Linear(SIZE, SIZE)
        linear.load_state_dict({"weight": tensors["a"].T, "bias": tensors["b"]})
        torch.export.save(torch.export.export(linear, (torch.from_numpy(X),)), path)
    elif kind == "safetensors":
        save_file(weights, path)
    elif kind in ("pt", "legacy"):
        torch.save(tensors, path, _use_new_zipfile_serialization=kind == "pt")
    return path, path


def rewrite(path, other):
    with path.open("r+b") as file:
        file.write(other.read_bytes())


def copy_with_the_old_date(path, other):
    before = path.stat()
    shutil.copyfile(other, path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "copy": lambda path, other: shutil.copyfile(other, path),
    "rewrite": rewrite,
    "same date": copy_with_the_old_date,
    "empty": lambda path, other: os.truncate(path, 0),
}
MODELS = ["onnx", "external", "py", "gmod", "compressed", "base", "pt2"]
WEIGHTS = ["safetensors", "pt", "legacy"]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    return {
        kind: [write(kind, root / f"{kind}{seed}", seed) for seed in (1, 5)]
        for kind in MODELS + WEIGHTS
    }


@pytest.fixture
def scene(originals, tmp_path):
    def prepare(kind):
        (main, holder), (_, other) = originals[kind]
        folder = shutil.copytree(main.parent, tmp_path / "work")
        return folder / main.name, folder / holder.name, other

    return prepare


@pytest.mark.parametrize("calls", [0, 1])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", MODELS)
def test_a_session_that_has_yet_to_keep_its_weights_raises(scene, kind, change, calls):
    main, holder, other = scene(kind)
    session = gconv.Session(main)
    for _ in range(calls):
        assert_close(session(X), result_of(1))
    CHANGES[change](holder, other)
    for _ in range(2):
        with raises(3, CHANGED):
            session(X)


@pytest.mark.parametrize("kind", MODELS)
def test_a_session_has_its_weights_after_two_calls(scene, kind):
    main, holder, other = scene(kind)
    session = gconv.Session(main)
    session(X), session(X)
    for change in CHANGES.values():
        change(holder, other)
        assert_close(session(X), result_of(1))


@pytest.mark.parametrize("kind", MODELS)
def test_files_may_be_replaced_or_removed_before_the_first_call(scene, kind, tmp_path):
    main, holder, other = scene(kind)
    session = gconv.Session(main)
    shutil.copy(other, tmp_path / "next").replace(holder)
    shutil.rmtree(main.parent)
    for _ in range(3):
        assert_close(session(X), result_of(1))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["onnx", "external", "gmod", *WEIGHTS])
def test_state_never_mixes_two_files(scene, kind, change):
    main, holder, other = scene(kind)
    state = gconv.State(main)
    bias = state["b"]
    CHANGES[change](holder, other)
    np.testing.assert_array_equal(bias, weights_of(1)["b"])
    with raises(3, CHANGED):
        state["a"]


def test_a_reader_beside_a_writer_always_finds_the_side_files(originals, tmp_path):
    sources, path = [main for main, _ in originals["onnx"]], tmp_path / "m.py"
    gconv.convert(sources[0], path)
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(lambda: [gconv.convert(source, path) for source in sources * 15])
        while not writer.done():
            bias = gconv.State(path)["b"]
            assert any(np.array_equal(bias, weights_of(seed)["b"]) for seed in (1, 5))
        writer.result()


@pytest.mark.parametrize("name", ["m.onnx", "m.gmod"])
def test_a_table_is_read_in_pieces_and_then_kept(tmp_path, name):
    table = rand(4000, 333)
    graph = "g (int64[n] i) => (float[n, 333] y) { y = Gather(table, i) }"
    onnx.save(parse(graph, {"table": table}), tmp_path / "m.onnx")
    gconv.convert(tmp_path / "m.onnx", tmp_path / name)
    session = gconv.Session(tmp_path / name)
    rows = np.array([3999, 787, 0, 787, -2426, 1])  # Rows 787 and 1574 each lie in two pieces.
    for call in range(3):
        if call == 2:
            os.truncate(tmp_path / name, 0)
        np.testing.assert_array_equal(session(rows.copy()), table[rows])
        rows = rows[::-1]


def test_an_archive_is_judged_by_its_content(scene, originals):
    main, _, _ = scene("gmod")
    session = gconv.Session(main)
    shutil.copyfile(originals["gmod"][0][0], main)
    assert_close(session(X), result_of(1))


@pytest.mark.parametrize("kind", ["onnx", "gmod", "pt2"])
def test_a_file_that_is_copied_over_without_pause(scene, originals, kind, tmp_path):
    main, _, other = scene(kind)
    done = threading.Event()

    def copy():
        while not done.wait(0.002):
            shutil.copyfile(other, main)
            shutil.copyfile(originals[kind][0][0], main)

    def check(path):
        session = gconv.Session(path)
        first = session(X)
        assert any(np.allclose(first, result_of(seed), atol=1e-3) for seed in (1, 5))
        assert_close(session(X), first)

    copier, codes = threading.Thread(target=copy), set()
    copier.start()
    try:
        for _ in range(60):
            try:
                check(main)
                gconv.convert(main, tmp_path / "out.gmod")
            except gconv.Error as error:
                codes.add(error.code)
            else:
                check(tmp_path / "out.gmod")
    finally:
        done.set()
        copier.join()
    assert codes <= {3}
