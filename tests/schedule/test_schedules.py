"""What exported models are planned as: how many steps, how much memory, and what is shared."""

import json
import subprocess

import onnx
import pytest
import reference_models
from harness import BUILD, check_session
from onnx_cases import parse, rand
from safetensors.numpy import save_file


def describe(model, *inputs):
    """Return the figures of each schedule that a GPU would be given for these input files."""
    command = [BUILD / "tests" / "bin" / "describe_schedules", model, *inputs]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def describe_onnx(model, inputs, folder):
    onnx.save(model, folder / "model.onnx")
    save_file(inputs, folder / "inputs.safetensors")
    [schedule] = describe(folder / "model.onnx", folder / "inputs.safetensors")
    return schedule


def attention_operator(attributes):
    return parse(
        f"""g (float[2,4,n,8] q, float[2,2,n,8] k, float[2,2,n,8] v) => (float[2,4,n,8] y) {{
            y = Attention<{attributes}>(q, k, v)
        }}""",
        opset=23,
    )


def attention_inputs(length):
    shapes = {"q": (2, 4, length, 8), "k": (2, 2, length, 8), "v": (2, 2, length, 8)}
    return {name: rand(*shape, seed=ord(name)) for name, shape in shapes.items()}


@pytest.mark.parametrize("attributes", ["is_causal = 1", "scale = 0.7, softcap = 2.0"])
def test_the_attention_operator_never_holds_a_matrix_of_scores(attributes, tmp_path):
    length = 8192
    schedule = describe_onnx(attention_operator(attributes), attention_inputs(length), tmp_path)
    assert schedule["softmaxes"] == 0
    assert schedule["arena"] + schedule["new_constant_bytes"] < length * length / 2


def test_a_mask_that_is_computed_in_bands_gives_the_same_results(tmp_path):
    text = """g (float[2,4,n,8] q, float[2,2,n,8] k, float[2,2,n,8] v) => (float[2,4,n,8] y)
        <int64 zero = {0}, int64 one = {1}, int64 length = {1500}, int64[1] last = {1}> {
        keys = Range(zero, length, one)
        queries = Unsqueeze(keys, last)
        not_before = GreaterOrEqual(keys, queries)
        y = Attention(q, k, v, not_before)
    }"""
    inputs = attention_inputs(1500)
    assert describe_onnx(parse(text, opset=23), inputs, tmp_path)["attentions"] > 1
    check_session(tmp_path / "model.onnx", [inputs], tmp_path)


def test_a_causal_mask_is_not_computed_at_all(tmp_path):
    inputs = attention_inputs(1500)
    assert describe_onnx(attention_operator("is_causal = 1"), inputs, tmp_path)["steps"] == 1
    check_session(tmp_path / "model.onnx", [inputs], tmp_path)


def reference(kind, name):
    if kind == "onnx":
        return reference_models.folder_of(name) / "model.onnx"
    import seeded_models

    return seeded_models.folder_of(name) / "model.pt2"


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "name", "most_steps", "attentions", "norms"),
    [
        ("onnx", "bert", 85, 6, 13),
        ("pytorch", "bert", 85, 6, 13),
        ("onnx", "minilm", 85, 6, 13),
        ("onnx", "resnet18", 45, 0, 0),
        ("pytorch", "resnet18", 45, 0, 0),
        ("pytorch", "gpt2", 85, 6, 13),
        ("pytorch", "llama", 85, 4, 9),
    ],
)
def test_a_reference_model_is_few_steps_in_a_tight_arena(kind, name, most_steps, attentions, norms):
    model = reference(kind, name)
    [schedule] = describe(model, model.with_name("inputs.safetensors"))
    assert schedule["steps"] <= most_steps
    assert (schedule["attentions"], schedule["norms"]) == (attentions, norms)
    assert schedule["arena"] <= 1.2 * schedule["live"]


@pytest.mark.full
def test_a_new_sequence_length_derives_no_weight_again(tmp_path):
    model = reference("onnx", "minilm")
    save_file(reference_models.text_inputs(3, 41), tmp_path / "other.safetensors")
    first, second = describe(
        model, model.with_name("inputs.safetensors"), tmp_path / "other.safetensors"
    )
    assert second["new_constant_bytes"] < first["new_constant_bytes"] / 1000
    assert second["steps"] <= 85
