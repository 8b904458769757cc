"""Safetensors in and out, whole and in shards, beside Hugging Face's own packages."""

import json
import subprocess

import onnx
import pytest
import torch
from harness import BUILD, DIGITS, convert, gconv
from huggingface_hub import save_torch_state_dict
from package import gconv as package
from package import raises
from safetensors.torch import save_file, save_model
from weight_files import (
    Tied,
    assert_same_tensors,
    random_bits,
    read_safetensors,
    refused,
    tensors_in,
)

INDEX = "model.safetensors.index.json"
NAMES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64"
DTYPES = [*NAMES.split(), "complex64", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"]


def test_a_round_trip_keeps_tensors_and_metadata(tmp_path):
    tensors = {name: random_bits(getattr(torch, name), 3, 5) for name in DTYPES}
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.ones(0, 3), "a..b/ü": torch.ones(1)}
    metadata = {"format": "pt", "note": 'a "quoted"\nline'}
    source = tmp_path / "weights.data"
    save_file(tensors, source, metadata)
    assert_same_tensors(tensors_in(source), tensors)
    assert read_safetensors(tmp_path / "trip.safetensors")[1] == metadata
    report = package.inspect(source)
    assert (report["format"], report["metadata"]) == ("safetensors", metadata)
    refused(4, "state but no graph", "run", source)


def test_a_graph_is_a_loss(tmp_path):
    model, target = DIGITS / "model.onnx", tmp_path / "model.safetensors"
    refused(4, "no place for the graph", "convert", model, target)
    assert not target.exists()
    assert "the graph" in gconv("convert", model, target, "--allow-loss").stderr
    weights = onnx.load(model).graph.initializer
    expected = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in weights}
    assert_same_tensors(read_safetensors(target)[0], expected)


def test_other_losses_are_named(tmp_path):
    archive, target = tmp_path / "model.gmod", tmp_path / "model.safetensors"
    module = torch.nn.Linear(2, 2)
    module.register_buffer("wide", torch.ones(2, dtype=torch.complex128))
    module.listed = [torch.ones(1)]
    package.save(torch.compile(module, backend="eager"), archive)
    warnings = gconv("convert", archive, target, "--allow-loss").stderr
    for loss in ("compile settings", 'tensor "wide"', "tensors within the attributes"):
        assert loss in warnings
    assert set(read_safetensors(target)[0]) == {"weight", "bias"}


@pytest.mark.parametrize("name", ["model.safetensors", INDEX])
def test_ties_and_views_come_back(name, tmp_path):
    matrix = torch.randn(4, 6)
    tensors = {"row": matrix[1], "matrix": matrix, "tied": matrix, "turned": matrix.t()}
    tensors |= {"same row": matrix[1], "alone": torch.randn(2)}
    torch.save(tensors, tmp_path / "model.pt")
    written = convert(tmp_path / "model.pt", tmp_path / name)
    assert package.diff(tmp_path / "model.pt", written) == []
    assert package.inspect(written)["weights"]["bytes"] == 4 * (24 + 2)
    copies, metadata = read_safetensors(next(tmp_path.glob("*.safetensors")))
    assert_same_tensors(copies, tensors)
    assert metadata["format"] == "pt"

    # Another tool changes one copy, and keeps the metadata.
    copies["tied"] = copies["tied"] + 1
    copies["row"] = copies["row"][:2].clone()
    del copies["turned"]
    save_file(copies, tmp_path / "edited.safetensors", metadata)
    assert_same_tensors(tensors_in(tmp_path / "edited.safetensors"), copies)


def test_views_that_only_overlap_are_a_loss(tmp_path):
    flat, source, target = torch.randn(9), tmp_path / "model.pt", tmp_path / "model.safetensors"
    torch.save({"a": flat[:4], "b": flat[4:]}, source)
    gconv("convert", source, target)
    torch.save({"a": flat[:5], "b": flat[4:]}, source)
    refused(4, 'the memory that "a" and "b" share', "convert", source, target)


@pytest.fixture
def shards(tmp_path):
    tensors = {f"layer{i}.weight": torch.randn(40, i + 1) for i in range(6)}
    (tmp_path / "hub").mkdir()
    save_torch_state_dict(tensors, tmp_path / "hub", max_shard_size=1000)
    assert len(list((tmp_path / "hub").glob("*.safetensors"))) > 2
    return tmp_path / "hub" / INDEX, tensors


def test_shards_in_a_download_cache(shards, tmp_path):
    index, tensors = shards
    (tmp_path / "blobs").mkdir()
    for number, path in enumerate(list(index.parent.iterdir())):
        path.rename(tmp_path / "blobs" / str(number))
        path.symlink_to(f"../blobs/{number}")
    assert_same_tensors(tensors_in(index), tensors)
    assert package.inspect(index)["metadata"] == {"format": "pt"}


def test_a_shard_must_be_beside_its_index_and_hold_what_that_says(shards, tmp_path):
    index, tensors = shards
    save_file(tensors, tmp_path / "outside.safetensors")
    (index.parent / "link").symlink_to(tmp_path / "outside.safetensors")
    (index.parent / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    places = json.loads(index.read_text())["weight_map"]
    for place, fragment in [
        ("../outside.safetensors", "outside the model's folder"),
        ("link", "outside the model's folder"),
        (str(tmp_path / "outside.safetensors"), "not a path relative"),
        ("missing", "cannot be read"),
        ("pointer", "Git LFS pointer"),
        (INDEX, "it is JSON"),
        (places["layer5.weight"], 'lacks the tensor "layer0.weight"'),
        (7, "should be a string"),
    ]:
        index.write_text(json.dumps({"weight_map": {"layer0.weight": place}}))
        refused(3, fragment, "inspect", index)


def test_written_shards(tmp_path):
    model, index = DIGITS / "model.onnx", tmp_path / INDEX
    subprocess.run([BUILD / "tests" / "bin" / "write_split", model, index], check=True)
    weights = onnx.load(model).graph.initializer
    expected = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in weights}
    listed = json.loads(index.read_text())
    assert len(set(listed["weight_map"].values())) == len(expected)
    assert listed["metadata"]["total_size"] == sum(each.nbytes for each in expected.values())
    files = {name: tmp_path / place for name, place in listed["weight_map"].items()}
    assert_same_tensors({n: read_safetensors(path)[0][n] for n, path in files.items()}, expected)
    assert_same_tensors(tensors_in(index), expected)

    damaged = bytearray(files["conv2.weight"].read_bytes())
    damaged[-1] ^= 1
    files["conv2.weight"].write_bytes(damaged)
    refused(3, "does not match the hash", "convert", index, tmp_path / "out.gmod")


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_loading_into_a_module_whose_tie_the_file_names_once(device, tmp_path):
    source, ids = Tied(0), torch.arange(7)
    save_model(source, tmp_path / "model.safetensors")
    target = Tied(1).to(device)
    target.head.weight = target.table.weight  # Moving to the meta device unties them.
    loaded = package.load(tmp_path / "model.safetensors", into=target)
    assert torch.equal(loaded(ids), source(ids)) and not loaded.training
    assert_same_tensors(loaded.state_dict(), source.state_dict())
    assert loaded.head.weight is loaded.table.weight
    assert [p.requires_grad for p in loaded.parameters()].count(False) == 0
    assert set(dict(loaded.named_buffers())) == set(dict(source.named_buffers()))


def test_loading_into_another_model_changes_nothing(tmp_path):
    path, target = tmp_path / "model.safetensors", Tied(1)
    before = target.state_dict(keep_vars=True)
    for change, fragment in [
        ({"head.bias": torch.ones(3)}, "head.bias"),
        ({"x": torch.ones(1)}, "x"),
    ]:
        save_file({k: v.clone() for k, v in Tied(0).state_dict().items()} | change, path)
        with raises(2, f"(?s)another model.*{fragment}"):
            package.load(path, into=target)
        assert all(now is before[name] for name, now in target.state_dict(keep_vars=True).items())


def test_tensors_that_a_state_dict_omits_are_kept(tmp_path):
    source, target = Tied(0), Tied(1)
    for module in (source, target):
        module.head.register_buffer("cache", torch.randn(3), persistent=False)
    package.save(source, tmp_path / "model.gmod")
    package.load(convert(tmp_path / "model.gmod", tmp_path / "model.safetensors"), into=target)
    assert torch.equal(target.head.cache, source.head.cache)
    assert_same_tensors(target.state_dict(), source.state_dict())


@pytest.mark.full
def test_transformers_reads_our_shards_and_we_read_its(tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=50, n_positions=8, n_embd=16, n_layer=2, n_head=2)
    model, ids = GPT2LMHeadModel(config).eval(), torch.arange(8)[None]
    model.save_pretrained(tmp_path / "theirs", max_shard_size="10KB")
    config.save_pretrained(tmp_path / "ours")
    convert(tmp_path / "theirs" / INDEX, tmp_path / "model.gmod", tmp_path / "ours" / INDEX)
    for loaded in (
        GPT2LMHeadModel.from_pretrained(tmp_path / "ours"),
        package.load(tmp_path / "model.gmod", into=GPT2LMHeadModel(config).eval()),
    ):
        assert torch.equal(loaded(ids).logits, model(ids).logits)
