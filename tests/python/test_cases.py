"""Every awkward case is saved here, and loaded in one new process."""

import json
import sys
from pathlib import Path

import harness
import pytest
import torch
from package import assert_near, gconv, plain, raises, run_python
from safetensors.torch import save_file
from torch.utils._pytree import tree_leaves
from torch_cases import CASES

WITHOUT_GRAPH, SLOW = "python_branch_on_data", "long_chain"
ONLY_IN_PYTORCH = {
    WITHOUT_GRAPH,
    "complex_rotation",
    "custom_operator",
    "recent_dtypes",
    "vmap_inside_forward",
}


def observe(module, args, kwargs):
    state = module.state_dict(keep_vars=True)
    first_names = {id(tensor): name for name, tensor in reversed(state.items())}
    return {
        "outputs": plain(module(*args, **kwargs)),
        "state": list(map(list, plain(state).items())),
        "strides": [list(tensor.stride()) for tensor in state.values()],
        "ties": [first_names[id(tensor)] for tensor in state.values()],
        "buffers": plain(dict(module.named_buffers())),
    }


def each_of(names):
    cases = [pytest.param(name, marks=[pytest.mark.full] * (name == SLOW)) for name in names]
    return pytest.mark.parametrize("name", cases)


def load_all(folder):
    seen = {}
    for name in (path.stem for path in folder.iterdir()):
        fresh, args, kwargs = CASES[name]()
        for parameter in fresh.parameters():
            parameter.detach().zero_()
        module = gconv.load(folder / f"{name}.gmod", into=fresh if name == WITHOUT_GRAPH else None)
        seen[name] = observe(module, args, kwargs)
    return seen


@pytest.fixture(scope="module")
def folder(tmp_path_factory, request):
    """Holds the cases that this run's tests are about."""
    folder = tmp_path_factory.mktemp("cases")
    selected = " ".join(item.name for item in request.session.items if item.path == request.path)
    for name in (name for name in CASES if f"[{name}]" in selected):
        module, args, kwargs = CASES[name]()
        examples = {"example_inputs": args, "example_kwargs": kwargs, "keep_example": True}
        gconv.save(module, folder / f"{name}.gmod", **({} if name == WITHOUT_GRAPH else examples))
    return folder


@pytest.fixture(scope="module")
def seen_after_loading(folder):
    return json.loads(run_python(__file__, folder))


@each_of(CASES)
def test_a_new_process_sees_the_same(name, seen_after_loading):
    module, args, kwargs = CASES[name]()
    with torch.compiler.set_stance("force_eager" if name == "compiled_root" else "default"):
        expected = observe(getattr(module, "_orig_mod", module), args, kwargs)
    assert seen_after_loading[name] == expected


@each_of(name for name in CASES if name not in ONLY_IN_PYTORCH)
def test_the_native_runtime_agrees(name, folder, tmp_path):
    module, args, kwargs = CASES[name]()
    path, wanted = folder / f"{name}.gmod", tmp_path / "expected.safetensors"
    expected = getattr(module, "_orig_mod", module)(*args, **kwargs)
    assert_near(gconv.Session(path)(*args, **kwargs), expected)
    names = [output["name"] for output in gconv.inspect(path)["outputs"]]
    tensors = [
        leaf.detach().contiguous() for leaf in tree_leaves(expected) if torch.is_tensor(leaf)
    ]
    save_file(dict(zip(names, tensors, strict=True)), wanted)
    harness.gconv("run", path, "--expect", wanted)


def test_a_failed_capture_points_to_saving_without_examples(path):
    module, args, _ = CASES[WITHOUT_GRAPH]()
    with raises(4, r"cannot capture the graph.*into="):
        gconv.save(module, path, args)
    assert not path.exists()


if __name__ == "__main__":
    print(json.dumps(load_all(Path(sys.argv[1]))))
