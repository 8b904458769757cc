"""An archive carries other files, whose names never lead outside the folder that is asked for."""

import os

import pytest
import torch
from harness import gconv as command
from package import assert_near, gconv, raises
from torch import nn

X = torch.randn(2, 3)
FILES = {"1_Pooling/config.json": b"{}", "empty": b"", "labels é.txt": b"cat\r\n\0\xff"}


@pytest.fixture
def model():
    return nn.Linear(3, 2)


@pytest.fixture
def archive(model, path):
    gconv.save(model, path, (X,), files=FILES)
    return path


def contents(folder):
    return {str(x.relative_to(folder)): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("target", [nn.ReLU(), {"step": 1}], ids=["module", "checkpoint"])
def test_files_come_back(target, compress, path, tmp_path):
    large = os.urandom(1 << 20) + bytes(1 << 21)
    (tmp_path / "vocabulary").write_bytes(large)
    given = {"a": tmp_path / "vocabulary", "b": str(tmp_path / "vocabulary"), "c": bytearray(b"c")}
    gconv.save(target, path, files=FILES | given, compress=compress)
    expected = FILES | {"a": large, "b": large, "c": b"c"}
    assert dict(gconv.files(path)) == dict(gconv.files(path.read_bytes())) == expected
    assert gconv.inspect(path)["files"] == {name: len(data) for name, data in expected.items()}
    assert gconv.files(path).get("other") is None
    printed = command("extract", path, tmp_path / "new/out").stdout
    assert contents(tmp_path / "new/out") == expected and printed.splitlines() == sorted(expected)


def test_the_model_still_runs_and_saves_again(archive, model, tmp_path):
    assert_near(gconv.Session(archive)(X), model(X))
    again = tmp_path / "again.gmod"
    gconv.save(gconv.load(archive), again, files=gconv.files(archive), base=archive)
    assert gconv.files(again) == FILES
    assert "labels é.txt, 7 bytes" in command("inspect", again).stdout


def test_files_are_part_of_the_models_identity(archive, model, tmp_path):
    other = tmp_path / "other.gmod"
    gconv.save(model, other, (X,), files=dict(reversed(FILES.items())))
    assert other.read_bytes() == archive.read_bytes()
    gconv.save(model, other, (X,), files=FILES | {"1_Pooling/config.json": b"[]"})
    assert gconv.verify(other)["content_id"] != gconv.verify(archive)["content_id"]
    differences = [(each["part"], each["where"]) for each in gconv.diff(archive, other)]
    assert differences == [("files", "1_Pooling/config.json")]
    assert gconv.inspect(archive)["features"] == ["files"]


@pytest.mark.parametrize("name", ["m.onnx", "m.py", "m.safetensors"])
def test_another_format_drops_them_only_if_it_is_allowed_to(name, model, path, tmp_path):
    gconv.save(model, path, (X,), files={"notes": b"a secret"})
    (folder := tmp_path / "out").mkdir()
    with raises(4, "no place for the stored files"):
        gconv.convert(path, folder / name)
    with pytest.warns(UserWarning, match="no place for"):
        gconv.convert(path, folder / name, allow_loss=True)
    command("repro", path, folder / "repro")
    assert not any(b"a secret" in data for data in contents(folder).values())


BAD_NAMES = ["", "../x", "/x", "a/../../x", "a//b", "a/", ".", ".bashrc", ".git/hooks/x", "a\\b"]
BAD_NAMES += ["a\0b", "a\nb", "\udcff", "x" * 256, "a/" * 512 + "b", "empty/x"]


@pytest.mark.parametrize("name", BAD_NAMES, ids=lambda name: ascii(name[:12]))
def test_a_name_that_could_lead_elsewhere_is_refused(name, model, path):
    with raises(2, "the stored file"):
        gconv.save(model, path, files=FILES | {name: b""})
    assert not path.exists()


def test_the_number_of_files_is_limited(model, path):
    with raises(2, "10001 stored files, and the limit is 10000"):
        gconv.save(model, path, files=dict.fromkeys(map(str, range(10_001)), b""))


@pytest.mark.parametrize(
    ("files", "code", "message"),
    [
        (["a.txt"], 2, "a dict from names"),
        ({"a": {"b": 1}}, 2, r"files\['a'\] is a dict"),
        ({"a": '{"text": "not a path"}'}, 3, "No such file.* or the contents as bytes"),
        ({"a": "."}, 3, "Is a directory"),
    ],
)
def test_what_is_not_a_file_is_refused(files, code, message, model, path):
    with raises(code, message):
        gconv.save(model, path, files=files)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda out, other: (out / "labels é.txt").write_text("mine"),
        lambda out, other: (out / "labels é.txt").mkdir(),
        lambda out, other: (out / "labels é.txt").symlink_to(other / "absent"),
        lambda out, other: (out / "1_Pooling").symlink_to(other),
        lambda out, other: (out / "1_Pooling").write_text("mine"),
    ],
    ids=range(5),
)
def test_extract_replaces_nothing_and_follows_no_link(prepare, archive, tmp_path):
    out, other = tmp_path / "out", tmp_path / "other"
    out.mkdir()
    other.mkdir()
    prepare(out, other)
    before = contents(tmp_path)
    assert "cannot write" in command("extract", archive, out, code=3).stderr
    assert contents(tmp_path) == before


def test_extract_may_be_repeated(archive, tmp_path):
    for _ in range(2):
        command("extract", archive, tmp_path / "out")
        assert contents(tmp_path / "out") == FILES
        (tmp_path / "out/empty").unlink()


def test_damage_is_found_and_named(archive, tmp_path):
    archive.write_bytes(archive.read_bytes().replace(b"cat\r\n", b"dog\r\n"))
    with raises(3, 'file "labels é.txt"'):
        gconv.files(archive)["labels é.txt"]
    command("extract", archive, tmp_path / "out", code=3)
    assert not (tmp_path / "out/labels é.txt").exists()
