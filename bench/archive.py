"""Measure compression of published weights, by gconv and by ZipNN, in turns in one process."""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import hardware, timed

import gconv

Task = Callable[[], object]


def medians(tasks: list[Task], rounds: int, outputs: list[Path]) -> list[float]:
    """Return each task's milliseconds. None pays to free a file, or its own result."""
    rows = []
    for _ in range(rounds + 1):
        row = []
        for task in tasks:
            for output in outputs:
                output.unlink(missing_ok=True)
            row.append(timed(task))
        rows.append(row)
    return [statistics.median(column) for column in zip(*rows[1:], strict=True)]


def write(path: Path, content: bytes) -> None:
    with path.open("wb", buffering=0) as file:
        file.write(content)
        os.fsync(file.fileno())


def measure(model: str, dtype: str, folder: Path, threads: int, rounds: int) -> list[str]:
    """Return the cells for the sizes, for compression and for decompression."""
    from published_weights import cast, zipnn

    source, archive, packed = (folder / f"model.{kind}" for kind in ("safetensors", "gmod", "znn"))
    tensors, peer = cast(model, dtype, source), zipnn(dtype, threads)
    gconv.convert(source, archive, compress=True)
    write(packed, peer.compress(source.read_bytes()))
    assert all(tensor.equal(tensors[name]) for name, tensor in gconv.State(archive).items())
    assert peer.decompress(packed.read_bytes()) == source.read_bytes()
    raw = sum(tensor.nbytes for tensor in tensors.values())

    output, held, held_packed = folder / "output.gmod", source.read_bytes(), packed.read_bytes()
    copies = [bytearray(held) for _ in range(rounds + 1)]  # ZipNN spoils its input.
    compressing: list[Task] = [
        lambda: gconv.convert(source, output, compress=True),
        lambda: write(output, peer.compress(source.read_bytes())),
        lambda: (copy := copies.pop(), peer.compress(copy)),
    ]
    decompressing: list[Task] = [
        lambda: dict(gconv.State(archive)),
        lambda: peer.decompress(packed.read_bytes()),
        lambda: peer.decompress(held_packed),
    ]
    cells = [f"{path.stat().st_size / raw:.2%}" for path in (archive, packed)]
    for tasks in (compressing, decompressing):
        cells += (f"{milliseconds:.0f}" for milliseconds in medians(tasks, rounds, [output]))
    return cells


def measure_bases(folder: Path) -> dict[str, int]:
    """Return the sizes of a fine-tuned model's archives."""
    from published_weights import published
    from safetensors.torch import load_file, save_file

    tuned, tensors = published("distilbert-sst2"), load_file(published("distilbert-sst2"))
    head = {name: tensor + 1 for name, tensor in tensors.items() if "classifier" in name}
    save_file(tensors | head, folder / "head.safetensors")
    gconv.convert(published("distilbert"), folder / "base.gmod")
    cases = {
        "raw": (tuned, False, None),
        "compressed": (tuned, True, None),
        "against distilbert": (tuned, True, folder / "base.gmod"),
        "with a new head, against itself": (folder / "head.safetensors", True, folder / "raw.gmod"),
    }
    for name, (source, compress, base) in cases.items():
        gconv.convert(source, folder / f"{name}.gmod", compress=compress, base=base)
    return {name: (folder / f"{name}.gmod").stat().st_size for name in cases}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="minilm, distilgpt2, or distilbert for bases")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", default="/dev/shm", help="for the files; the default is memory")
    arguments = parser.parse_args()
    # gconv and torch each read this only once.
    if os.environ.get("OMP_NUM_THREADS") != str(arguments.threads):
        os.environ["OMP_NUM_THREADS"] = str(arguments.threads)
        os.execv(sys.executable, [sys.executable, *sys.argv])

    models = arguments.models or ["minilm", "distilgpt2", "distilbert"]
    setting = f"{hardware()}, {arguments.threads} threads"
    print(f"{setting}; milliseconds, medians of {arguments.rounds}\n")
    speeds = " | ".join(f"{name} | ZipNN | in memory" for name in ("Compress", "Decompress"))
    print(f"| Weights | Size | ZipNN | {speeds} |\n|---|{'--:|' * 8}")
    for model in (name for name in models if name != "distilbert"):
        for dtype in ("f32", "bf16"):
            with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
                cells = measure(model, dtype, Path(folder), arguments.threads, arguments.rounds)
            print(f"| `{model}` {dtype} | {' | '.join(cells)} |", flush=True)
    if "distilbert" in models:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            sizes = measure_bases(Path(folder))
        print("\n| `distilbert-sst2` | Bytes | Of raw |\n|---|--:|--:|")
        for name, size in sizes.items():
            print(f"| {name} | {size:,} | {size / sizes['raw']:.2%} |")


if __name__ == "__main__":
    main()
