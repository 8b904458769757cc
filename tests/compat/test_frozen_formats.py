"""Every later gconv opens the readable code and the distributed checkpoint of the first release.

That release wrote the one from pytorch_graph.gmod, and the other from `checkpoint_state()`.
"""

import shutil

import pytest
import torch
from harness import ROOT
from package import assert_near, assert_same, gconv
from safetensors.torch import load_file
from torch.distributed import checkpoint
from torch.utils._pytree import tree_map_only

# isort: split
from gconv.distributed import Reader

FOLDER = ROOT / "testdata" / "compat" / "v1"


def checkpoint_state():
    table = torch.arange(24.0).view(4, 6) / 8
    return {
        "model": {"table": table, "turned": table.t().bfloat16(), "none": table[:0]},
        "optimizer": {"step": torch.tensor(7), "groups": [{"lr": 0.25, "betas": (0.9, 0.99)}]},
    }


def test_readable_code_of_a_pytorch_graph(tmp_path):
    shutil.copytree(FOLDER / "readable", tmp_path, dirs_exist_ok=True)
    code = (tmp_path / "pytorch_graph.txt").rename(tmp_path / "model.py")
    assert gconv.diff(code, FOLDER / "pytorch_graph.gmod") == []
    outputs = gconv.Session(code)(**load_file(FOLDER / "pytorch_graph.inputs.safetensors"))
    expected = load_file(FOLDER / "pytorch_graph.outputs.safetensors")
    assert_near(dict(sorted(outputs.items())), dict(sorted(expected.items())))


@pytest.mark.filterwarnings("ignore:torch.distributed is (disabled|unavailable)")
def test_a_distributed_checkpoint():
    state = tree_map_only(torch.Tensor, torch.zeros_like, checkpoint_state())
    state["optimizer"]["groups"] = [{"lr": 0.0, "betas": ()}]
    checkpoint.load(state, storage_reader=Reader(FOLDER / "checkpoint"))
    assert_same(state, checkpoint_state())
