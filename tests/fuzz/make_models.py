"""Write small models of every kind into a folder, for make_seeds. Usage: make_models.py FOLDER

It runs with tests/support on PYTHONPATH.
"""

import collections
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_cases
import onnx_corpus
import torch
import torch_cases
import torch_families
from harness import ROOT
from safetensors.torch import save_file
from torch import nn

TORCH_CASES = (
    "tied_weights",
    "non_contiguous_state",
    "tensors_outside_state_dict",
    "non_finite_constants",
    "complex_rotation",
    "autocast_and_no_grad",
    "data_dependent_shapes",
    "cond_captures_parameters",
    "custom_operator",
)

# Of ONNX's own test data, the first model of each operator whose form is unusual.
ONNX_PREFIXES = (
    "test_ai_onnx_ml_label_encoder_tensor",
    "test_constant_pad",
    "test_constantofshape",
    "test_if_opt",
    "test_loop13_seq",
    "test_optional_get_element",
    "test_scan9",
    "test_sequence_map_add",
    "test_strnormalizer",
)

FX_CODE = """\
def forward(self, x: "f32[s0, 3]", y: "i64[3]"):
    add: "f32[s0, 3]" = torch.ops.aten.add.Tensor(x, y, alpha = 2);  y = None
    size: "Sym(s0)" = torch.ops.aten.sym_size.int(x, 0)
    split = torch.ops.aten.split.Tensor(add, 1, 1)
    first = split[0]
    ones = torch.ops.aten.ones.default([size, 1], device = device(type='cpu'))
    return (first, ones, size * 2)
"""


def write_onnx(folder):
    for name, (build, _, options) in onnx_cases.CASES.items():
        if name != "long_chain":
            onnx.save(build()[0], folder / f"{name}.onnx", **options)
    for prefix in ONNX_PREFIXES:
        path = next(x for x in onnx_corpus.models() if x.parent.name.startswith(prefix))
        shutil.copy(path, folder / f"{prefix}.onnx")


def write_programs(folder):
    for name in TORCH_CASES:
        torch.export.save(torch.export.export(*torch_cases.CASES[name]()), folder / f"{name}.pt2")
    module = torch_cases.make(lambda self, x, y: (x.reshape(-1, 2), {"sum": x.sum() + y[1:]}))
    shapes = ({0: 2 * torch.export.Dim("half")}, {0: torch.export.Dim.DYNAMIC})
    program = torch.export.export(module, (torch.ones(6), torch.ones(5)), dynamic_shapes=shapes)
    torch.export.save(program, folder / "dynamic.pt2")
    for name, forward in torch_families.FAMILIES.items():
        arguments = torch.randn(2, 4, 6, 6), torch.tensor([[1, 0, 3], [2, 2, 1]])
        program = torch.export.export(torch_cases.make(forward), arguments)
        torch.export.save(program, folder / f"{name}.pt2")
    (folder / "printed.py").write_text(FX_CODE)


def write_weights(folder):
    table = torch.randn(3, 4)
    plain = [1.5, 2**40, None, b"\xff", 1j, {3}, table.shape, table.dtype, table.device]
    contents = {
        "tied": torch_cases.tied_weights()[0].state_dict(),
        "norm": nn.BatchNorm1d(2).state_dict(),
        "views": {"table": nn.Parameter(table), "column": table[:, 1], "wide": table.bfloat16()},
        "checkpoint": {"plain": plain, 7: collections.Counter("aab"), "state": (table, [table.T])},
        "compressible": {"ramp": torch.arange(600), "small": torch.rand(600).half()},
    }
    for name, content in contents.items():
        torch.save(content, folder / f"{name}.pt", pickle_protocol=4)
        torch.save(content, folder / f"{name}_legacy.pt", _use_new_zipfile_serialization=False)
    save_file({"a": table, "b": torch.ones(0, dtype=torch.bool)}, folder / "shard.safetensors")
    shards = {"a": "shard.safetensors", "b": "shard.safetensors", "table": "views.pt"}
    index = {"metadata": {"total_size": 96, "more": [1.5, {"on": True}]}, "weight_map": shards}
    (folder / "index.json").write_text(json.dumps(index))


def write_arrays(folder):
    numbers, strings = np.arange(6, dtype=">f4").reshape(2, 3).T, np.array(["naïve", ""])
    np.save(folder / "numbers.npy", numbers)
    np.save(folder / "strings.npy", strings)
    np.savez(folder / "stored.npz", numbers, text=strings)
    np.savez_compressed(folder / "deflated.npz", numbers, text=strings)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True)
    torch.manual_seed(0)
    for archive in (ROOT / "testdata" / "compat").rglob("*.gmod"):
        shutil.copy(archive, target)
    for write in (write_onnx, write_programs, write_weights, write_arrays):
        write(target)
