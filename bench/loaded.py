"""Measure saving, loading and calling published models, beside torch.export and the originals."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import published_models
import published_table
import torch
from export import in_python
from timing import timed

import gconv


def ratio(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> float:
    pairs = [(timed(ours), timed(theirs)) for _ in range(rounds)]
    first, second = map(statistics.median, zip(*pairs, strict=True))
    return float(first / second)


def size_in_one_mode(archive: Path) -> int:
    """The size of a copy that has only the variants for the saved mode."""
    native: Any = gconv._native
    record = native.Module.load(archive).record()
    first = next((each.mode for each in record.functions if each.mode), None)
    record.functions = [each for each in record.functions if not each.mode or each.mode == first]
    native.write_archive(
        record, copy := archive.with_name("one_mode.gmod"), False, None, link_base=False
    )
    return copy.stat().st_size


def measure(name: str, scratch: Path, rounds: int) -> list[str]:
    model, inputs = published_models.download(name), published_models.MODELS[name][1](2, 16)
    published_models.disable_cache(model)
    archive, program = scratch / "model.gmod", scratch / "model.pt2"
    dynamic = {
        key: dict.fromkeys(range(x.dim()), torch.export.Dim.AUTO) for key, x in inputs.items()
    }

    def export() -> torch.export.ExportedProgram:
        return torch.export.export(model, (), inputs, dynamic_shapes=dynamic)

    torch.export.save(torch.export.export(published_models.FirstResult(model), (), inputs), program)
    saving = ratio(lambda: gconv.save(model, archive, example_kwargs=inputs), export, 1)
    growth = archive.stat().st_size / size_in_one_mode(archive) - 1
    loads = [(in_python("torch", program), in_python("gconv.load", archive)) for _ in range(3)]
    loading = statistics.median(theirs[0] / ours[0] for theirs, ours in loads)
    loaded = gconv.load(archive)
    with torch.no_grad():
        torch.testing.assert_close(loaded(**inputs)[0], model(**inputs)[0])
        calling = ratio(lambda: loaded(**inputs), lambda: model(**inputs), rounds)
    return [f"{growth:.2%}", f"{saving:.1f}", f"{loading:.1f}", f"{calling:.2f}"]


def main() -> None:
    columns = "Other mode", "Save", "Load", "Call"
    published_table.run(__doc__, columns, measure, published_models.MODELS, rounds=15)


if __name__ == "__main__":
    main()
