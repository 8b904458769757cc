"""What torch.save writes, in both of its forms, beside what was saved."""

import argparse
import collections
import contextlib
import io
import json
import pickle
import random
import zipfile

import numpy as np
import pytest
import torch
from harness import convert, gconv
from package import assert_same, raises
from package import gconv as package
from torch import nn
from weight_files import Tied, assert_same_tensors, random_bits, refused, tensors_in

NAMES = """bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64
complex32 complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
float8_e8m0fnu float4_e2m1fn_x2"""


@pytest.fixture(params=["zip", "legacy"])
def save(request, tmp_path):
    def save(value, name="model.pt", **options):
        zipped = request.param == "zip"
        torch.save(value, tmp_path / name, _use_new_zipfile_serialization=zipped, **options)
        return tmp_path / name

    return save


class Holder(nn.Module):
    """Takes any data, as extra state."""

    def get_extra_state(self):
        return None

    def set_extra_state(self, state):
        self.held = state


def through_gconv(save, value, **options):
    path = save({"_extra_state": value}, **options)
    return package.load(convert(path, path.with_suffix(".gmod")), into=Holder()).held


def zipped(tmp_path, data):
    with zipfile.ZipFile(tmp_path / "made.pt", "w") as file:
        file.writestr("made/data.pkl", data)
    return tmp_path / "made.pt"


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_every_dtype(save):
    tensors = {name: random_bits(getattr(torch, name), 3, 5) for name in NAMES.split()}
    assert_same_tensors(through_gconv(save, tensors), tensors)


def test_views_share_their_storage(save):
    base = torch.randn(4, 6)
    tensors = {"base": base, "turned": base.t(), "part": base[1:, ::2], "scalar": base[2, 3]}
    tensors |= {"spread": base[0].expand(3, 6), "empty": torch.ones(0, 2)}
    assert_same_tensors(tensors_in(save(tensors)), tensors)
    loaded = through_gconv(save, tensors)
    for name in tensors.keys() - {"empty"}:
        assert loaded[name].stride() == tensors[name].stride()
        assert loaded[name].untyped_storage() is loaded["base"].untyped_storage()


def test_parameters_and_marked_tensors(save):
    marked, parameter = torch.randn(2), nn.Parameter(torch.randn(3), requires_grad=False)
    marked.flag = parameter._is_hf_initialized = True
    tensors = [nn.Parameter(torch.randn(2)), marked, parameter, torch.ones(1, requires_grad=True)]
    assert_same(through_gconv(save, tensors), tensors)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data(save, protocol):
    shared = [1.5, "twice"]
    value = {
        "integers": [0, -1, 255, 65535, 65536, -(2**31), 2**31, -(2**40), 2**63 - 1, -(2**63)],
        "floats": (0.1, -0.0, float("inf"), 1 + 2j),
        "text": ["", "naïve ☃", "x" * 300, b"", b"\x00\xff\x80", b"y" * 300],
        "others": [None, True, False, (), (1,), (1, 2), (1, 2, 3), (1, 2, 3, 4), shared, shared],
        "torch": [torch.Size([2, 3]), torch.bfloat16, torch.device("cuda", 1), torch.device("cpu")],
        "sets": [{1, 2}, frozenset({3}), set()],
        "long": {i: str(i) for i in range(1500)},
        3: collections.OrderedDict([((1, 2), collections.Counter({5: 2}))]),
    }
    loaded = through_gconv(save, value, pickle_protocol=protocol)
    assert loaded == value and type(loaded[3][1, 2]) is collections.Counter
    assert_same(loaded, value)


def test_a_training_checkpoint(save, tmp_path):
    model, ids = Tied(0), torch.arange(7)
    optimizer = torch.optim.Adam(model.parameters())
    model(ids).square().sum().backward()
    optimizer.step()
    saved = {"epoch": 3, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
    assert_same(through_gconv(save, saved), saved)

    path = save(saved)
    refused(4, 'the plain data in "epoch"', "convert", path, tmp_path / "out.safetensors")
    tensors = tensors_in(path, "--allow-loss")
    assert torch.equal(tensors["model.norm.bias"], model.norm.bias)
    assert torch.equal(
        tensors["optimizer.state.2.exp_avg"], saved["optimizer"]["state"][2]["exp_avg"]
    )
    loaded = package.load(path, into=Tied(1))
    save({"overwritten": "in place"})
    assert torch.equal(loaded(ids), model(ids)) and loaded.head.weight is loaded.table.weight
    with raises(2, r"several.*\['model', 'ema'\]"):
        package.load(save(saved | {"ema": saved["model"]}), into=Tied(1))


def test_a_state_dict_becomes_readable_code_and_back(save, tmp_path):
    path = save({"epoch": 3, "model": Tied(0).state_dict()})
    gconv("diff", path, convert(path, tmp_path / "model.py"))


def test_modules_hear_of_the_versions_that_were_saved(save, tmp_path):
    class Versioned(nn.Linear):
        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            self.seen = metadata.get("version")
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    def model():
        return nn.Sequential(Versioned(2, 2), Versioned(2, 2))

    source = model()
    source[1]._version = 7
    for path in (save(source.state_dict()), save({"net": source.state_dict()}, "nested.pt")):
        loaded = package.load(convert(path, tmp_path / "model.gmod"), into=model())
        assert [layer.seen for layer in loaded] == [1, 7]


def test_names_from_compiled_modules_fit_plain_ones_and_back(save):
    source = Tied(0)
    compiled = torch.compile(source, backend="eager")
    assert_same(
        package.load(save(compiled.state_dict()), into=Tied(1)).state_dict(), source.state_dict()
    )
    target = torch.compile(Tied(1), backend="eager")
    assert_same(
        package.load(save(source.state_dict()), into=target).state_dict(), compiled.state_dict()
    )


def test_a_file_from_python_2(tmp_path):
    """It has byte strings, decimal integers, a dict made from pairs, and a part of a storage."""
    storage = b"(U\7storagectorch\nFloatStorage\nU\1aU\3cpuI6\nU\1bK\1K\5\x87tQ"
    tensor = b"ctorch._utils\n_rebuild_tensor\nq\1(" + storage + b"K\1K\2\x85\x8a\1\2\x85tR"
    main = b"\x80\2ccollections\nOrderedDict\n]](U\1w" + tensor + b"ea\x85R."
    head = [0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}]
    path = tmp_path / "old.pth"
    with path.open("wb") as file:
        file.writelines([*(pickle.dumps(each, 2) for each in head), main, pickle.dumps(["a"], 2)])
        file.writelines([np.int64(6).tobytes(), np.arange(6, dtype=np.float32).tobytes()])
    expected = torch.load(path, weights_only=False)
    assert expected["w"].tolist() == [2, 4]
    assert_same_tensors(tensors_in(path), expected)


def test_shards(save, tmp_path):
    tensors = {"a": torch.randn(3), "b": torch.randn(2, 2).t(), "c": torch.arange(4)}
    places = {"a": "one.bin", "b": "two.bin", "c": "two.bin"}
    for shard in ("one.bin", "two.bin"):
        save({name: tensors[name] for name in places if places[name] == shard}, shard)
    index = tmp_path / "pytorch_model.bin.index.json"
    metadata = {"total_size": 60, "about": {"step": 5}}
    index.write_text(json.dumps({"metadata": metadata, "weight_map": places}))
    assert_same_tensors(tensors_in(index), tensors)
    assert package.inspect(index)["metadata"] == {"about.step": "5"}


@pytest.mark.parametrize(
    ("make", "fragment"),
    [
        (lambda: nn.Linear(2, 2), "torch.nn.modules.linear.Linear"),
        (lambda: argparse.Namespace(a=1), "argparse.Namespace"),
        (lambda: np.float64(1), "multiarray.scalar"),
        (lambda: torch.eye(2).to_sparse(), "_rebuild_sparse_tensor"),
        (lambda: torch.ones(2, device="meta"), "_rebuild_meta_tensor_no_storage"),
        (lambda: torch.ones(2, dtype=torch.complex64).conj(), "conjugated"),
        (lambda: 2**64, '"item" (builtins.int)'),
        (lambda: {"a.b": torch.ones(1), "a": {"b": torch.ones(1)}}, 'the name "item.a.b"'),
    ],
)
def test_a_file_of_anything_else_is_refused_by_name(save, make, fragment):
    refused(4, fragment, "inspect", save({"item": make()}))


def test_nothing_is_run(save, tmp_path):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    for protocol in (2, 4):
        refused(4, "io.open", "inspect", save({"a": Maker()}, pickle_protocol=protocol))
    assert not (tmp_path / "made").exists()


def test_depth_and_memory_are_bounded(tmp_path):
    doubled, cycle = [0], []
    cycle.append(cycle)
    for _ in range(50):
        doubled = [doubled, doubled]
    for data, fragment in [
        (pickle.dumps(cycle, 2), "holds itself"),
        (b"\x80\2N" + b"\x85" * 1_000_000 + b".", "nests more than"),
        (pickle.dumps(doubled, 2), "too much memory"),
        (b"\x80\2" + b"(" * 5_000_000, "more than 4194304 objects"),
        (b"\x80\2Nr\xff\xff\xff\x7f.", "remembers more"),
        (b"\x80\4\x8d" + b"\xff" * 8, "ends too soon"),
    ]:
        refused(3, fragment, "inspect", zipped(tmp_path, data))


def test_a_damaged_weight_in_a_zip_file_is_found(tmp_path):
    weight, path = torch.randn(100), tmp_path / "model.pt"
    torch.save({"weight": weight}, path)
    content = bytearray(path.read_bytes())
    content[content.index(weight.numpy().tobytes()) + 9] ^= 4
    path.write_bytes(content)
    refused(3, "checksum", "convert", path, tmp_path / "model.gmod")


def test_a_zip_file_saved_without_checksums(tmp_path):
    tensors = {"weight": torch.randn(100)}
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(tensors, tmp_path / "model.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same_tensors(tensors_in(tmp_path / "model.pt"), tensors)


def test_every_truncation_is_damage_and_no_change_is_a_crash(tmp_path):
    buffer, path, chance = io.BytesIO(), tmp_path / "model.pt", random.Random(0)
    saved = {"model": nn.BatchNorm1d(2).state_dict(keep_vars=True), "more": [b"a", {1}, 2j]}
    torch.save(saved, buffer, _use_new_zipfile_serialization=False)
    content = buffer.getvalue()
    with path.open("wb", buffering=0) as file:
        for end in range(len(content)):
            with raises(3, "."):
                package.inspect(path)
            file.write(content[end : end + 1])
        for _ in range(3000):
            changed = bytearray(content)
            changed[chance.randrange(len(content))] = chance.choice(content)
            file.seek(0)
            file.write(changed)
            with contextlib.suppress(package.Error):
                package.diff(path, path)
