"""Bases, duplicates, verify and State, from Python."""

import re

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
    assert_same(gconv.load(new, into=make_model(1)).state_dict(), model.state_dict())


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
@pytest.mark.parametrize("width", [16, 200])
def test_load_never_returns_damaged_data(tmp_path, monkeypatch, options, width):
    monkeypatch.chdir(tmp_path)
    model, path = nn.Linear(width, width), tmp_path / "model.gmod"
    gconv.save(model, "old.gmod")
    model.weight.data *= 1.001
    gconv.save(model, path, **options)
    sound, target, refused = path.read_bytes(), nn.Linear(width, width), 0
    positions = range(0, len(sound), len(sound) // 300)
    for position in positions:
        path.unlink()
        path.write_bytes(sound[:position] + bytes([sound[position] ^ 4]) + sound[position + 1 :])
        try:
            loaded = gconv.load(path, into=target)
        except gconv.Error as error:
            assert error.code == 3 and "damaged" in str(error)
            refused += 1
        else:
            assert loaded.weight.equal(model.weight) and loaded.bias.equal(model.bias)
    assert refused > 0.8 * len(positions), "all but the padding is read"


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


@pytest.mark.parametrize("name", ["m.pt", "m.pt2"])
def test_converting_leaves_out_the_rest_of_a_storage(tmp_path, name):
    records, model = torch.randn(1000, 8), nn.Linear(8, 4)
    model.weight = nn.Parameter(records[2:6])
    if name == "m.pt":
        torch.save(model.state_dict(), tmp_path / name)
    else:
        torch.export.save(torch.export.export(model, (torch.zeros(1, 8),)), tmp_path / name)
    gconv.convert(tmp_path / name, tmp_path / "m.gmod")
    assert records[-1].numpy().tobytes() not in (tmp_path / "m.gmod").read_bytes()
    assert gconv.State(tmp_path / "m.gmod")["weight"].equal(records[2:6])


def test_verify_reruns_examples(tmp_path):
    model, x, path = make_model(), torch.randn(2, 256), tmp_path / "model.gmod"
    gconv.save(model, path, (x,))
    assert gconv.verify(path)["examples"] == [
        "example 1 runs, and has no stored outputs to compare"
    ]

    gconv.save(gconv.load(path), path, (x,), example_outputs=model(x))
    assert "example 1 gives its stored outputs" in command("verify", path).stdout
    gconv.save(model, path, (x,), example_outputs=model(x) + 0.1)
    assert '"output_0" differs' in command("verify", path, code=1).stdout
    with raises(1, "does not give its stored outputs"):
        gconv.verify(path)
    with raises(2, "not what the module returns"):
        gconv.save(model, path, (x,), example_outputs=(x, x))

    record = gconv._native.Module.load(path).record()
    record.functions[0].body.nodes[1].op = gconv._ir.OpName("custom", "mystery", "")
    gconv._native.write_archive(record, path, False)
    assert re.search("gconv cannot run it: .*mystery", command("verify", path).stdout)
