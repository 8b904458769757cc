"""Distributed checkpoints as differences, on a disk and on an S3 server, and joined into a file."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest
import s3fs
import torch
from gloo_ranks import process_group
from harness import BUILD, ROOT
from harness import gconv as command
from package import assert_same, gconv, raises
from torch.distributed import checkpoint

# isort: split
from gconv.distributed import Reader, Writer

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is (disabled|unavailable)")


def state(step):
    generator = torch.Generator().manual_seed(0)
    rows, columns = torch.randn(2, 61, 51, generator=generator).unbind()
    rows[: step + 1] += 1
    model = {"rows": rows.clone(), "columns": columns.bfloat16(), "none": torch.ones(0, 2)}
    return {"model": model, "groups": [{"rate": step / 10, "count": torch.tensor(step)}]}


def save(folder, step, base=None):
    checkpoint.save(state(step), storage_writer=Writer(folder, base=base))


def assert_holds(folder, step):
    checkpoint.load(target := state(99), storage_reader=Reader(folder))
    assert_same(target, state(step))


def shard_sizes(folder):
    system, path = fsspec.url_to_fs(folder)
    system.invalidate_cache()
    return sorted(system.sizes(system.glob(f"{path}/shard*")))


@pytest.fixture(params=["disk", "s3"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket")


def test_a_folder_outlives_its_base(root):
    for step in range(3):
        save(f"{root}/{step}", step, f"{root}/{step - 1}" if step else None)
    assert shard_sizes(f"{root}/2")[0] < shard_sizes(f"{root}/0")[0] / 4
    system, path = fsspec.url_to_fs(root)
    system.rm([f"{path}/0", f"{path}/1"], recursive=True)
    assert_holds(f"{root}/2", 2)


def test_a_folder_that_is_its_own_base_keeps_only_what_it_needs(root):
    for step in range(12):
        save(f"{root}/run", step, f"{root}/run" if step else None)
        assert_holds(f"{root}/run", step)
    assert len(shard_sizes(f"{root}/run")) <= 3
    save(f"{root}/run", 20)
    assert len(shard_sizes(f"{root}/run")) == 1
    assert_holds(f"{root}/run", 20)


@pytest.mark.parametrize("failing", ["shard", "index"])
def test_an_upload_that_fails_leaves_the_old_checkpoint(bucket, failing, monkeypatch):
    save(f"{bucket}/run", 0)
    system = fsspec.filesystem("s3")
    assert isinstance(system, s3fs.S3FileSystem)
    upload = system.put_file

    def put_file(local, path):
        if failing in path:
            raise ConnectionResetError("the link is down")
        upload(local, path)

    monkeypatch.setattr(system, "put_file", put_file)
    with pytest.raises(checkpoint.CheckpointException, match="the link is down"):
        save(f"{bucket}/run", 1, f"{bucket}/run")
    assert_holds(f"{bucket}/run", 0)


def test_convert_joins_a_folder(tmp_path):
    save(tmp_path / "0", 0)
    save(tmp_path / "1", 1, tmp_path / "0")
    command("convert", tmp_path / "1", tmp_path / "joined.gmod")
    assert_same(gconv.load(tmp_path / "joined.gmod"), state(1))
    next(tmp_path.glob("1/shard*")).unlink()
    with raises(3, "shard-0"):
        gconv.load(tmp_path / "1")


@pytest.mark.parametrize("ending", ["", "/"])
def test_a_folder_at_a_url_is_joined(bucket, tmp_path, ending):
    save(f"{bucket}/0", 0)
    save(f"{bucket}/1", 1, f"{bucket}/0")
    url = f"{bucket}/1{ending}"
    gconv.convert(url, tmp_path / "joined.gmod")
    assert_same(gconv.load(tmp_path / "joined.gmod"), state(1))
    assert_same(gconv.load(url), state(1))
    assert gconv.inspect(url)["format"] == "distributed"
    system, path = fsspec.url_to_fs(url)
    system.rm(system.glob(f"{path}/shard*"))
    with raises(3, "gmod is missing"):
        gconv.load(url)
    with raises(3, "index.gmod: No such file"):
        gconv.load(bucket)


def run_rank(store, folder, step, rank, is_killed):
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    class Killed(Writer):
        def write_data(self, plan, planner):
            os.kill(os.getpid(), signal.SIGKILL)

    with process_group(store, rank, 2):
        mesh, ours = init_device_mesh("cpu", (2,)), state(step)
        for axis, name in enumerate(["rows", "columns"]):
            ours["model"][name] = distribute_tensor(ours["model"][name], mesh, [Shard(axis)])
        writer = (Killed if is_killed else Writer)(folder, base=folder if step else None)
        checkpoint.save(ours, storage_writer=writer)


@pytest.mark.full
def test_two_ranks_of_which_one_is_killed(root, tmp_path):
    environment = os.environ | {
        "FSSPEC_S3": json.dumps(fsspec.config.conf.get("s3", {})),
        "PYTHONPATH": os.pathsep.join(map(str, (BUILD / "python", ROOT / "tests/support"))),
    }

    def run(step, killed=None):
        calls = ([f"{tmp_path}/store{step}", f"{root}/run", step, i, i == killed] for i in (0, 1))
        commands = ([sys.executable, __file__, json.dumps(call)] for call in calls)
        ranks = [subprocess.Popen(words, env=environment) for words in commands]
        return [rank.wait(120) for rank in ranks]

    assert run(0) == run(1) == [0, 0]
    assert run(2, killed=1) == [1, -signal.SIGKILL]
    assert_holds(f"{root}/run", 1)
    if Path(root).is_dir():
        assert_same(gconv.load(f"{root}/run"), state(1))
    assert run(3) == [0, 0]
    assert_holds(f"{root}/run", 3)


if __name__ == "__main__":
    run_rank(*json.loads(sys.argv[1]))
