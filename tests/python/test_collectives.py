"""Functional collectives, on two gloo ranks."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from generated_code import load
from gloo_ranks import process_group
from package import gconv, run_python
from pytorch_code import round_trip
from torch.distributed._functional_collectives import all_reduce


def reduce_twice(x):
    return all_reduce(all_reduce(x, "sum", "0") * x, "max", "0") + 1


def run_rank(folder, rank):
    with process_group(folder / "store", rank, 2):
        path, x = folder / f"{rank}.gmod", torch.tensor([1.0, 2.0]) + 10 * rank
        gconv.save(reduce_twice, path, (x,))
        modules = gconv.load(path), load(round_trip(path))
        print(json.dumps([module(x).tolist() for module in modules]))


@pytest.mark.full
def test_all_reduces_keep_their_order(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        printed = list(pool.map(lambda rank: run_python(__file__, tmp_path, rank), range(2)))
    assert [json.loads(text.splitlines()[-1]) for text in printed] == [[[133, 169]] * 2] * 2


if __name__ == "__main__":
    run_rank(Path(sys.argv[1]), int(sys.argv[2]))
