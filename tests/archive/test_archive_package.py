"""Bases, duplicates, verify and State, from Python."""

import hashlib
import re
import struct

import pytest
import torch
from harness import gconv as command
from package import assert_same, gconv, raises
from torch import nn


def make_model(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(256, 1100), nn.Tanh(), nn.Linear(1100, 3)).eval()


def test_a_checkpoint_against_the_last(tmp_path):
    model, old, new = make_model(), tmp_path / "old.gmod", tmp_path / "new.gmod"
    gconv.save(model, old, compress=True)
    model[2].weight.data *= 1.01
    gconv.save(model, new, base=old)
    assert new.stat().st_size < 0.02 * old.stat().st_size
    assert_same(gconv.load(new, into=make_model(1)).state_dict(), model.state_dict())
    with raises(2, "it is a base"):
        gconv.save(model, old, base=old)

    gconv.convert(new, tmp_path / "alone.gmod")
    gconv.convert(tmp_path / "alone.gmod", tmp_path / "again.gmod", base=old)
    assert (tmp_path / "again.gmod").read_bytes() == new.read_bytes()
    assert gconv.verify(new) == gconv.verify(tmp_path / "alone.gmod")
    gconv.save(make_model(2), old)
    with raises(3, "wrong base"):
        gconv.load(new, into=model)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("size", [8, 200])
def test_equal_tensors_are_stored_once_and_written_apart(tmp_path, compress, size):
    def make():
        return nn.ModuleList(nn.Linear(size, size, bias=False) for _ in range(3))

    layers, path = make(), tmp_path / "model.gmod"
    for layer in layers[1:]:
        layer.load_state_dict(layers[0].state_dict())
    gconv.save(layers, path, compress=compress)
    assert gconv.inspect(path)["stored_bytes"] <= 4 * size * size
    for changed in range(3):
        loaded = gconv.load(path, into=make())
        loaded[changed].weight.data.zero_()
        same = [layer.weight.equal(layers[0].weight) for layer in loaded]
        assert same == [i != changed for i in range(3)]


@pytest.mark.parametrize("options", [{}, {"compress": True}, {"base": "old.gmod"}])
def test_load_never_returns_damaged_data(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    model, path = make_model(), tmp_path / "model.gmod"
    gconv.save(model, "old.gmod")
    for parameter in model.parameters():
        parameter.data *= 1.001
    gconv.save(model, path, **options)
    sound = path.read_bytes()
    for position in (9, 5000, len(sound) // 2, len(sound) - 1):
        path.write_bytes(sound[:position] + bytes([sound[position] ^ 4]) + sound[position + 1 :])
        with raises(3, "damaged"):
            gconv.load(path, into=make_model())


@pytest.mark.parametrize("compress", [False, True])
def test_state_reads_each_tensor_alone(tmp_path, compress):
    module, flat = nn.Module(), torch.randn(700_000)
    tensors = {
        "whole": flat,
        "across_chunks": flat[262_000:600_000].view(2, -1),
        "strided": flat[:12].view(3, 4).T,
        "empty": torch.ones(0, 2),
        "scalar": torch.tensor(2.5, dtype=torch.bfloat16),
    }
    for name, tensor in tensors.items():
        module.register_buffer(name, tensor)
    gconv.save(module, tmp_path / "model.gmod", compress=compress)
    state = gconv.State(tmp_path / "model.gmod")
    state["whole"].zero_()
    assert_same(dict(state), tensors)
    assert "absent" not in state and state.get("absent") is None


def test_the_content_id_is_as_documented(tmp_path):
    def encode(*items):
        return b"".join(
            struct.pack("<q", item) if isinstance(item, int) else encode(len(item)) + item
            for item in items
        )

    ir, data = gconv._ir, torch.randint(256, (2**20 + 4,), dtype=torch.uint8)
    state = ir.State()
    state.storages.append(gconv._native.Storage(data))
    state.tensors.append(ir.Tensor(ir.DType.uint8, [5], [2], 3, ir.StorageId(0), False, None))
    state.entries.append(ir.Entry("w", ir.TensorId(0), ir.EntryKind.BUFFER))
    gconv._native.write_archive(ir.Module(state=state), tmp_path / "model.gmod", False)

    tensor = encode(0, 2, 1, 5, 1, 2, 3, 1, 0, len(data), 0, 0, 0)
    text = encode(b"gmod content 1", 1, b"w") + tensor + encode(1, 0, 0, 0)
    digests = b"".join(hashlib.sha256(chunk.numpy()).digest() for chunk in data.split(2**20))
    expected = hashlib.sha256(text + digests).hexdigest()
    assert gconv.verify(tmp_path / "model.gmod") == {"content_id": expected, "examples": []}


def test_verify_reruns_examples(tmp_path):
    model, x, path = make_model(), torch.randn(2, 256), tmp_path / "model.gmod"
    gconv.save(model, path, (x,))
    assert gconv.verify(path)["examples"] == [
        "example 1 runs, and has no stored outputs to compare"
    ]

    def store(output=None, operator=None):
        record = gconv._native.Module.load(path).record()
        if operator:
            record.functions[0].body.nodes[1].op = gconv._ir.OpName("custom", operator, "")
        writer = gconv._tensors.Writer()
        writer.state = record.state
        record.examples[0].outputs = [("output_0", writer.add(output))]
        gconv._native.write_archive(record, path, False)

    store(model(x).detach())
    assert "example 1 gives its stored outputs" in command("verify", path).stdout
    store(model(x).detach() + 0.1)
    assert '"output_0" differs' in command("verify", path, code=1).stdout
    with raises(1, "does not give its stored outputs"):
        gconv.verify(path)
    store(model(x).detach(), "mystery")
    assert re.search("gconv cannot run it: .*mystery", command("verify", path).stdout)
