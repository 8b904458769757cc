"""An ONNX model of any size, with its weights as external data."""

import resource
import subprocess

import numpy as np
from harness import GCONV
from onnx import TensorProto, helper

COLUMNS = 1024
BLOCK_ROWS = 4096  # 16 MiB.
MEMORY_LIMIT = 512 << 20


def write_model(folder, gibibytes):
    """The first half of the weights is one table, and the rest is tables of 16 MiB.

    The model adds up the rows of each that are `ids` from its end. Returns its path, and a function
    that works that out from the weights.
    """
    blocks = int(gibibytes * 64)
    lengths = [BLOCK_ROWS * (blocks // 2)] + [BLOCK_ROWS] * (blocks - blocks // 2)
    block = np.random.default_rng(0).standard_normal((BLOCK_ROWS, COLUMNS), np.float32)
    with (folder / "weights.bin").open("wb") as file:
        for number in range(blocks):
            # No two chunks are alike, so none can be stored once for both.
            block[:, 0] = number
            block.tofile(file)
    tables, nodes, ends = [], [], np.cumsum(lengths)
    for i, (length, end) in enumerate(zip(lengths, ends, strict=True)):
        place = {"location": "weights.bin", "offset": str((end - length) * COLUMNS * 4)}
        tables.append(
            TensorProto(
                name=f"table{i}",
                data_type=TensorProto.FLOAT,
                dims=[length, COLUMNS],
                data_location=TensorProto.EXTERNAL,
                external_data=[{"key": key, "value": value} for key, value in place.items()],
            )
        )
        nodes.append(helper.make_node("Gather", [f"table{i}", "ids"], [f"rows{i}"]))
    nodes.append(helper.make_node("Sum", [node.output[0] for node in nodes], ["y"]))
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["n"])
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", COLUMNS])
    graph = helper.make_graph(nodes, "large", [ids], [result], tables)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())

    def expected(ids):
        weights = np.memmap(folder / "weights.bin", np.float32, "r").reshape(-1, COLUMNS)
        return sum(weights[end + ids] for end in ends)

    return folder / "model.onnx", expected


def convert_in_little_memory(source, target, *options, env=None):
    """The limit counts the heap and threads' stacks, but not files that are mapped read-only."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))

    subprocess.run(
        [GCONV, "convert", source, target, *options], preexec_fn=limit, env=env, check=True
    )
    return target
