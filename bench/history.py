"""Measure a long run of checkpoints, each a difference from the last, beside torch.save."""

import argparse
import functools
import statistics
import tempfile
from pathlib import Path
from typing import Any

import torch
from timing import hardware, timed
from torch import nn

import gconv

WINDOW = 20


def train_step(model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    x = torch.randn(64, 256)
    optimizer.zero_grad()
    torch.autograd.backward(nn.functional.cross_entropy(model(x), x[:, :10].argmax(1)))
    optimizer.step()


def bytes_in(folder: Path) -> int:
    """Hard links count once."""
    files = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum({each.st_ino: each.st_size for each in files}.values())


def measure_run(folder: Path, count: int) -> None:
    model = nn.Sequential(
        nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 768), nn.GELU(), nn.Linear(768, 10)
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    run, peer = folder / "run", folder / "peer.pt"
    run.mkdir()
    rows: list[list[float]] = []
    states: list[tuple[Path, Any]] = []
    for step in range(count):
        train_step(model, optimizer)
        tree: dict[str, Any] = {"model": model, "optimizer": optimizer}
        plain = {name: each.state_dict() for name, each in tree.items()}
        path, base = run / f"{step}.gmod", run / f"{step - 1}.gmod" if step else None
        tasks = [
            functools.partial(gconv.save, tree, path, base=base),
            functools.partial(gconv.load, path),
            functools.partial(torch.save, plain, peer),
            functools.partial(torch.load, peer),
        ]
        rows.append(list(map(timed, tasks)))
        states = [*states[-1:], (path, torch.load(peer))]

    print("| Mean of | Save | Load | torch.save | torch.load |\n|---|--:|--:|--:|--:|")
    for name, part in (("first", rows[:WINDOW]), ("last", rows[-WINDOW:])):
        cells = (f"{statistics.mean(column):.1f}" for column in zip(*part, strict=True))
        print(f"| The {name} {WINDOW} | {' | '.join(cells)} |")
    whole = peer.stat().st_size
    print(f"\n{count} steps take {bytes_in(run) / count / whole:.0%} of torch.save's space.")
    gconv.prune(run, 2)
    for path, expected in states:
        loaded = gconv.load(path)
        torch.testing.assert_close(loaded["model"], expected["model"], rtol=0, atol=0)
        moments = loaded["optimizer"]["state"], expected["optimizer"]["state"]
        torch.testing.assert_close(*moments, rtol=0, atol=0)
    print(f"After pruning, the last two take {bytes_in(run) / 2 / whole:.0%} of it, and are exact.")


def measure_sparse_step(folder: Path) -> None:
    before = (torch.randn(32 << 20) / 50).bfloat16()
    moves = (torch.rand(len(before)) < 0.01) * (2 * torch.randint(2, before.shape) - 1)
    after = (before.view(torch.int16) + moves.short()).view(torch.bfloat16)
    gconv.save({"w": before}, folder / "before.gmod")
    gconv.save({"w": after}, folder / "after.gmod", base=folder / "before.gmod")
    share = (folder / "after.gmod").stat().st_size / after.nbytes
    print(f"With 1% of bf16 elements moved by one unit, a step takes {share:.2%} of raw.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--folder", help="for the files; the default is the temporary folder")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print(f"{hardware()}; milliseconds\n")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        gconv.save({"warm": torch.ones(1)}, Path(folder) / "warm.gmod")  # This imports the rest.
        measure_run(Path(folder), arguments.steps)
        measure_sparse_step(Path(folder))


if __name__ == "__main__":
    main()
