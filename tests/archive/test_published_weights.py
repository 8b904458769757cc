"""The sizes of archives of published weights."""

import pytest
from harness import convert, gconv
from safetensors.torch import load_file, save_file

pytestmark = pytest.mark.full


def archive_size(source, archive, *options):
    gconv("convert", source, archive, *options)
    gconv("diff", source, archive)
    return archive.stat().st_size


@pytest.mark.parametrize(("dtype", "limit"), [("f32", 0.84), ("bf16", 0.67)])
@pytest.mark.parametrize("model", ["minilm", "distilgpt2"])
def test_no_larger_than_zipnn(model, dtype, limit, tmp_path):
    from published_weights import cast, zipnn

    source = tmp_path / "model.safetensors"
    raw = sum(tensor.nbytes for tensor in cast(model, dtype, source).values())
    size = archive_size(source, tmp_path / "model.gmod", "--compress")
    assert size <= limit * raw
    assert size <= len(zipnn(dtype).compress(bytearray(source.read_bytes())))


def test_a_fine_tuned_model_against_its_base(tmp_path):
    from published_weights import published

    base, tuned = (
        convert(published("distilbert"), tmp_path / "base.gmod"),
        published("distilbert-sst2"),
    )
    alone = archive_size(tuned, tmp_path / "alone.gmod", "--compress")
    assert archive_size(tuned, tmp_path / "delta.gmod", "--base", base) < 0.8 * alone

    head = {name: x + 1 for name, x in load_file(tuned).items() if "classifier" in name}
    save_file(load_file(tuned) | head, tmp_path / "head.safetensors")
    options = "--base", tmp_path / "delta.gmod"
    assert (
        archive_size(tmp_path / "head.safetensors", tmp_path / "head.gmod", *options) < 0.02 * alone
    )
