"""Models at URLs, on an S3 server that these tests start on the loopback interface."""

import numpy as np
import onnx
import pytest
import s3fs
import torch
from harness import DIGITS, assert_close
from package import assert_near, assert_same, gconv, raises, run_python
from safetensors.numpy import load_file
from torch import nn


@pytest.fixture
def fetched(monkeypatch):
    """The size of each body that the server has sent."""
    sizes, call = [], s3fs.S3FileSystem._call_s3

    async def counting(self, method, *args, **kwargs):
        response = await call(self, method, *args, **kwargs)
        if method == "get_object":
            sizes.append(response["ContentLength"])
        return response

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counting)
    return sizes


def make_model():
    return nn.Sequential(nn.Linear(512, 1536), nn.ReLU(), nn.Linear(1536, 16)).eval()


def test_every_function_takes_a_url(s3, bucket, tmp_path):
    model, x, url = make_model(), torch.randn(2, 512), f"{bucket}/runs/a model.gmod"
    gconv.save(model, url, (x,))
    gconv.convert(url, tmp_path / "copy.gmod")
    assert s3.cat_file(url) == (tmp_path / "copy.gmod").read_bytes()
    assert_same(gconv.load(url)(x), model(x))
    assert_near(gconv.Session(url)(x), model(x))
    for function in (gconv.inspect, gconv.examine, gconv.verify):
        assert function(url) == function(tmp_path / "copy.gmod")
    assert gconv.diff(url, f"file://{tmp_path}/copy.gmod") == []


@pytest.mark.parametrize("compress", [False, True])
def test_inspect_and_one_tensor_fetch_only_their_ranges(s3, bucket, fetched, compress):
    model, url = make_model(), f"{bucket}/model.gmod"
    gconv.save(model, url, compress=compress)
    report = gconv.inspect(url)
    assert 0 < sum(fetched) <= report["file_bytes"] - report["stored_bytes"] + 8 < 16_000
    state = gconv.State(url)
    for name in ("2.weight", "0.weight"):
        fetched.clear()
        assert state[name].equal(model.get_parameter(name))
        assert 0 < sum(fetched) <= model.get_parameter(name).nbytes


def test_a_base_is_found_beside_a_url_or_on_the_path(s3, bucket, fetched, tmp_path, monkeypatch):
    model, old, new = make_model(), f"{bucket}/old.gmod", f"{bucket}/new.gmod"
    gconv.save(model, old)
    model[2].weight.data *= 1.01
    gconv.save(model, new, base=old)
    fetched.clear()
    assert gconv.State(new)["2.weight"].equal(model[2].weight)
    assert sum(fetched) < 2 * model[2].weight.nbytes + 16_000
    assert_same(gconv.load(new, into=make_model()).state_dict(), model.state_dict())
    with raises(2, "it is a base"):
        gconv.save(model, old, base=new)
    with raises(2, "it is a base"):
        gconv.convert(new, old)

    s3.get_file(old, str(tmp_path / "old.gmod"))
    s3.rm_file(old)
    with raises(3, f'{new}: its base, "old.gmod"'):
        gconv.verify(new)
    monkeypatch.setenv("GMOD_BASE_PATH", str(tmp_path))
    assert gconv.State(new)["0.bias"].equal(model[0].bias)


def test_an_upload_leaves_no_archive_without_its_base(s3, bucket, tmp_path):
    model, old, new = nn.Linear(8, 8), f"{bucket}/old.gmod", f"{bucket}/new.gmod"
    gconv.save(model, tmp_path / "old.gmod")
    with raises(2, "its readers would fail"):
        gconv.save(model, new, base=tmp_path / "old.gmod")
    gconv.convert(tmp_path / "old.gmod", old)
    with raises(2, "would not find its base"):
        gconv.save(model, tmp_path.parent / "far.gmod", base=old)
    gconv.save(model, new, base=tmp_path / "old.gmod")
    with raises(2, "it is a base"):
        gconv.save(nn.Linear(8, 8), old)
    assert len(s3.find(bucket)) == 2 and gconv.State(new)["bias"].equal(model.bias)
    gconv.save(model, new)
    gconv.save(nn.Linear(8, 8), old)


def test_an_uploaded_folder_brings_the_links_to_its_bases(s3, bucket, tmp_path):
    models = [nn.Linear(8, 8) for _ in range(3)]
    for step, model in enumerate(models):
        base = tmp_path / f"{step - 1}.gmod" if step else None
        gconv.save(model, f"file://{tmp_path}/{step}.gmod", base=base)
        if base:
            base.unlink()
    s3.put(f"{tmp_path}/", f"{bucket}/run/", recursive=True)
    assert gconv.State(f"{bucket}/run/2.gmod")["weight"].equal(models[2].weight)


def test_a_script_at_a_url_is_not_overwritten(s3, bucket):
    for _ in range(2):
        gconv.convert(DIGITS / "model.onnx", f"{bucket}/m.py")
    s3.pipe_file(f"{bucket}/m.py", b"mine = 1")
    with raises(2, f"cannot overwrite {bucket}/m.py: gconv did not write it"):
        gconv.convert(DIGITS / "model.onnx", f"{bucket}/m.py")
    assert s3.cat_file(f"{bucket}/m.py") == b"mine = 1"


def test_other_formats_travel_with_their_side_files(s3, bucket, tmp_path):
    onnx.save(onnx.load(DIGITS / "model.onnx"), tmp_path / "m.onnx", save_as_external_data=True)
    for path in tmp_path.iterdir():
        s3.put_file(str(path), f"{bucket}/{path.name}")
    gconv.convert(f"{bucket}/m.onnx", f"{bucket}/code/m.py")
    _, probabilities = gconv.Session(f"{bucket}/code/m.py")(
        **load_file(DIGITS / "inputs.safetensors")
    )
    assert_close(
        np.asarray(probabilities), load_file(DIGITS / "expected.safetensors")["probabilities"]
    )


def test_failures_name_the_url(s3, bucket):
    url = f"{bucket}/model.gmod"
    with raises(3, f"cannot read {url}: No such file"):
        gconv.inspect(url)
    with raises(3, "cannot write s3://no-such-bucket/model.gmod"):
        gconv.convert(DIGITS / "model.onnx", "s3://no-such-bucket/model.gmod")
    s3.pipe_file(url, b"\xff" * 100)
    with raises(3, f"{url}: it is not a .gmod archive"):
        gconv.inspect(url)

    gconv.save(make_model(), url, compress=True)
    content = bytearray(s3.cat_file(url))
    content[len(content) // 2] ^= 1
    s3.pipe_file(url, bytes(content))
    state = gconv.State(url)
    assert state["2.bias"].shape == (16,)
    for read in (lambda: state["0.weight"], lambda: gconv.load(url, into=make_model())):
        with raises(3, f'{url}: the file is damaged in tensor "0.weight"'):
            read()
    s3.rm_file(url)
    with raises(3, f"cannot read {url}"):
        state["0.weight"]


def test_fsspec_is_needed_only_for_a_url():
    script = f"""
import sys, gconv
gconv.inspect({str(DIGITS / "model.onnx")!r})
assert "fsspec" not in sys.modules
sys.modules["fsspec"] = None
try:
    gconv.inspect("memory://model.gmod")
except gconv.Error as error:
    print(int(error.code), error)
"""
    advice = "a URL needs fsspec. Run pip install 'gconv[urls]'."
    assert run_python("-c", script).strip() == f"4 cannot open memory://model.gmod: {advice}"
