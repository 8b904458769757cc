"""Every later gconv opens the checkpoint that the first release wrote from `checkpoint_state()`."""

import pytest
import torch
from harness import ROOT
from package import assert_same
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


@pytest.mark.filterwarnings("ignore:torch.distributed is (disabled|unavailable)")
def test_a_distributed_checkpoint():
    state = tree_map_only(torch.Tensor, torch.zeros_like, checkpoint_state())
    state["optimizer"]["groups"] = [{"lr": 0.0, "betas": ()}]
    checkpoint.load(state, storage_reader=Reader(FOLDER / "checkpoint"))
    assert_same(state, checkpoint_state())
