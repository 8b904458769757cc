"""What becomes of the files that an output replaces, and of their modes."""

import os
import shutil
import stat
import subprocess

import onnx
import pytest
from harness import BUILD, convert, gconv
from onnx_cases import parse, rand

WITH_SIDE_FILES = ["m.py", "m.onnx", "m.safetensors.index.json"]


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def source(tmp_path):
    def make(seed, count=2):
        results = ", ".join(f"float[300] y{i}" for i in range(count))
        nodes = " ".join(f"y{i} = Add(x, w{i})" for i in range(count))
        weights = {f"w{i}": rand(300, seed=10 * seed + i) for i in range(count)}
        path = tmp_path / f"{seed}.onnx"
        onnx.save(parse(f"g (float[300] x) => ({results}) {{ {nodes} }}", weights), path)
        return path

    return make


def write(model, path):
    """Write a main file that has side files, and return those that are new."""
    before = set(path.parent.iterdir())
    if path.suffix == ".py":
        convert(model, path)
    else:
        subprocess.run([BUILD / "tests" / "bin" / "write_split", model, path], check=True)
    return set(path.parent.iterdir()) - before - {path}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("name", [*WITH_SIDE_FILES, 'é "m".py'])
def test_side_files_last_while_a_file_names_them(source, out, name):
    main, copy = out / name, out / "backup"
    first = write(source(1, 3), main)
    shutil.copy(main, copy)
    write(source(2), main)
    third = write(source(3, 3), main)
    assert set(out.iterdir()) == {main, copy} | first | third
    gconv("convert", copy, out.parent / "whole.gmod")
    copy.unlink()
    fourth = write(source(4, 3), main)
    assert set(out.iterdir()) == {main} | fourth
    assert write(source(4, 3), main) == set() and all(side.exists() for side in fourth)


def test_external_data_goes_when_a_model_no_longer_has_any(source, out):
    assert write(source(1), out / "m.onnx")
    convert(out / "m.onnx", out / "m.onnx")
    assert list(out.iterdir()) == [out / "m.onnx"]
    gconv("diff", source(1), out / "m.onnx")


def test_equal_weights_under_another_name_keep_nothing(source, out):
    other = write(source(1), out / "other.py")
    write(source(1), out / "m.py")
    new = write(source(2), out / "m.py")
    assert set(out.glob("*.safetensors")) == other | new


@pytest.mark.parametrize("use", ["edited", "linked", "named by a script"])
def test_a_side_file_that_the_user_has_taken_up_stays(source, out, use):
    (side,) = write(source(1), out / "m.py")
    if use == "edited":
        side.write_bytes(side.read_bytes()[:-1] + b"!")
    elif use == "linked":
        (out / "weights.safetensors").symlink_to(side.name)
    else:
        (out / "train.py").write_text(f"weights = load_file({side.name!r})\n")
    write(source(2), out / "m.py")
    assert side.exists()


@pytest.mark.parametrize("location", ["weights.data", "m.0123456789abcdef.data"])
def test_external_data_that_another_program_wrote_stays(source, out, location):
    onnx.save(onnx.load(source(1)), out / "m.onnx", save_as_external_data=True, location=location)
    write(source(2), out / "m.onnx")
    assert (out / location).exists()


@pytest.mark.parametrize(
    "text",
    [
        "import torch\n\ndef forward(x):\n    return x\n",
        "# A model as plain PyTorch, written by gconv.\n",
        '"""Mine."""\nGCONV_FORMAT = 1\n',
    ],
)
def test_a_script_is_not_overwritten(source, out, text):
    model = source(1)
    (out / "net.py").write_text(text)
    (out / "1_repro.py").symlink_to("net.py")
    for command in (["convert", model, out / "net.py"], ["repro", model, out]):
        assert "gconv did not write it" in gconv(*command, code=2).stderr
    assert {path.name: path.read_text() for path in out.iterdir()} == dict.fromkeys(
        ["net.py", "1_repro.py"], text
    )


def test_a_minimal_reproducer_does_not_overwrite_a_script(source, out):
    (out / "1_minimal.py").write_text("mine = 1\n")
    gconv("repro", source(1), out, "--minimize", "false {}", code=2)
    assert {path.name: path.read_text() for path in out.iterdir()} == {"1_minimal.py": "mine = 1\n"}


def test_an_empty_file_or_readable_code_is_replaced(source, out):
    path = out / "m.py"
    path.touch()
    convert(source(1), path)
    path.write_text("# Copyright\n" + path.read_text())
    gconv("diff", source(2), convert(source(2), path))


@pytest.mark.parametrize("private", ["main", "sides"])
@pytest.mark.parametrize("name", WITH_SIDE_FILES)
def test_new_side_files_are_as_private_as_the_old(source, out, name, private):
    sides = write(source(1), out / name)
    for path in sides if private == "sides" else [out / name]:
        path.chmod(0o600)
    assert {mode(side) for side in write(source(2), out / name)} == {0o600}


def test_a_folder_of_outputs_keeps_its_modes(source, out):
    gconv("run", source(1), "--outputs", out)
    (out / "output_0.pb").chmod(0o600)
    (out / "output_1.pb").chmod(0o664)
    gconv("run", source(2, 3), "--outputs", out)
    assert [mode(out / f"output_{i}.pb") for i in range(3)] == [0o600, 0o664, 0o600]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_a_replaced_file_keeps_its_owner_and_group(source, out):
    path = convert(source(1), out / "m.gmod")
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    status = convert(source(2), path).stat()
    assert (status.st_uid, status.st_gid, mode(path)) == (1234, 5678, 0o640)
