"""Checkpoints of .gmod shards."""

import argparse
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from gloo_ranks import process_group
from package import assert_same, gconv, run_python
from torch.distributed import checkpoint

# isort: split
from gconv.distributed import Reader, Writer

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is (disabled|unavailable)")


def state(seed):
    generator = torch.Generator().manual_seed(seed)

    def random(*shape):
        return torch.randn(shape, generator=generator)

    return {
        "model": {"rows": random(7, 5), "columns": random(4, 9).bfloat16(), "one": random(1, 3)},
        "whole": {"turned": random(300, 20).t(), "part": random(5000)[3:9], "none": random(0, 2)},
        "optimizer": {
            "state": {0: {"step": random(), "exp_avg": random(7, 5)}},
            "param_groups": [{"lr": seed / 10, "betas": (0.9, seed), "params": [0], "fused": None}],
        },
        "notes": [b"\xff" * seed, f"seed {seed}", {seed}, torch.float16],
    }


def save(folder, saved, **options):
    checkpoint.save(saved, storage_writer=Writer(folder, **options))


def load(folder, target):
    checkpoint.load(target, storage_reader=Reader(folder))
    return target


def fails(fragment):
    return pytest.raises(checkpoint.CheckpointException, match=fragment)


@pytest.mark.parametrize("compress", [False, True])
def test_one_process(compress, tmp_path):
    save(tmp_path / "new" / "folder", state(1), compress=compress)
    assert_same(load(tmp_path / "new" / "folder", state(2)), state(1))
    files = list((tmp_path / "new" / "folder").iterdir())
    for path in files:
        gconv.verify(path)
    # A part of a tensor does not bring the rest along.
    assert (
        len(files) == 2 and max(gconv.inspect(path)["weights"]["bytes"] for path in files) < 25_000
    )


def test_saving_in_the_background(tmp_path):
    checkpoint.async_save(state(1), storage_writer=Writer(tmp_path)).result()
    assert_same(load(tmp_path, state(2)), state(1))


def test_a_checkpoint_is_old_until_its_index_is_replaced(tmp_path):
    class Stopped(Writer):
        def finish(self, metadata, results):
            raise OSError("stopped")

    save(tmp_path, state(1))
    old = set(tmp_path.glob("shard*"))
    with fails("stopped"):
        checkpoint.save(state(2), storage_writer=Stopped(tmp_path))
    assert_same(load(tmp_path, state(3)), state(1))
    save(tmp_path, state(2))
    assert_same(load(tmp_path, state(3)), state(2))
    assert not old & set(tmp_path.iterdir())


def test_damage_is_an_error_only_for_those_who_need_the_tensor(tmp_path):
    save(tmp_path, state(1))
    shard = next(tmp_path.glob("shard*"))
    content = bytearray(shard.read_bytes())
    content[content.index(state(1)["model"]["rows"].numpy().tobytes()) + 5] ^= 1
    shard.write_bytes(content)
    with fails("model.rows"):
        load(tmp_path, state(2))
    assert_same(load(tmp_path, {"whole": state(2)["whole"]})["whole"], state(1)["whole"])


def test_a_shard_of_another_checkpoint_is_refused(tmp_path):
    for seed in (1, 2):
        save(tmp_path / str(seed), state(seed))
    shutil.copy(next(tmp_path.glob("2/shard*")), next(tmp_path.glob("1/shard*")))
    with fails("no part of this checkpoint"):
        load(tmp_path / "1", state(3))


def test_an_object_that_is_not_plain_data_is_refused(tmp_path):
    with fails(r"'options' holds a argparse\.Namespace"):
        save(tmp_path, {"options": argparse.Namespace(a=1)})
    assert not list(tmp_path.iterdir())


def run_rank(folder, action, rank, size):
    from torch.distributed.tensor import DTensor, Shard, distribute_tensor, init_device_mesh

    with process_group(folder / f"store{size}", rank, size):
        mesh = init_device_mesh("cpu", (size,))
        ours = state(1 if action == "save" else 2)
        # Loading splits the moments along another axis than saving did.
        sharded = [(ours["model"], *each) for each in (("rows", 0), ("columns", 1), ("one", 0))]
        sharded.append((ours["optimizer"]["state"][0], "exp_avg", int(action == "load")))
        for holder, name, axis in sharded:
            holder[name] = distribute_tensor(holder[name], mesh, [Shard(axis)])
        if action == "save":
            save(folder / "checkpoint", ours, compress=True)
        else:
            load(folder / "checkpoint", ours)
            for holder, name, _ in sharded:
                assert isinstance(holder[name], DTensor)
                holder[name] = holder[name].full_tensor()
            assert_same(ours, state(1))


@pytest.mark.full
def test_two_ranks_save_and_one_or_three_load(tmp_path):
    def run(action, size):
        with ThreadPoolExecutor(size) as pool:
            list(pool.map(lambda i: run_python(__file__, tmp_path, action, i, size), range(size)))

    run("save", 2)
    assert len(list(tmp_path.glob("checkpoint/shard*"))) == 2
    assert_same(load(tmp_path / "checkpoint", state(2)), state(1))
    run("load", 3)


if __name__ == "__main__":
    run_rank(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
