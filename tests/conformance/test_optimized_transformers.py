"""Transformers as onnxruntime's optimisers leave them, against the model before that."""

import numpy as np
import onnx
import onnxruntime
import pytest
import reference_models
import torch
from harness import run_onnxruntime
from operator_rows import check_model

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore")]


def text_inputs(batch, length):
    inputs = reference_models.text_inputs(batch, length)
    return inputs | {"input_ids": inputs["input_ids"] % 99}


class Hidden(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, input_ids, attention_mask, token_type_ids):
        return self.inner(input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids)[
            0
        ]


def export_tiny(kind, path):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2, "vocab_size": 99}
    config = transformers.AutoConfig.for_model(kind, intermediate_size=64, use_cache=False, **sizes)
    module = Hidden(transformers.AutoModel.from_config(config, attn_implementation="eager")).eval()
    for parameter in module.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    inputs = text_inputs(2, 9)
    torch.onnx.export(
        module,
        tuple(map(torch.from_numpy, inputs.values())),
        path,
        input_names=list(inputs),
        dynamic_axes={name: {0: "batch", 1: "length"} for name in inputs},
        opset_version=17,
        dynamo=False,
    )


def extended(source, target, kind):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def transformer(source, target, kind, multi_head=False):
    from onnxruntime.transformers import fusion_options, optimizer

    options = fusion_options.FusionOptions(kind)
    options.use_multi_head_attention = multi_head
    model = optimizer.optimize_model(str(source), kind, opt_level=0, optimization_options=options)
    model.save_model_to_file(str(target))


def multi_head(source, target, kind):
    transformer(source, target, kind, multi_head=True)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    reference_models.minilm(folder / "minilm")
    for kind in ("bert", "gpt2"):
        export_tiny(kind, folder / kind)
    return folder


@pytest.mark.parametrize(
    ("name", "optimize", "fused"),
    [
        ("bert", extended, {"BiasGelu", "FusedMatMul"}),
        ("bert", transformer, {"BiasGelu", "SkipLayerNormalization"}),
        ("gpt2", extended, {"FastGelu", "FusedMatMul"}),
        ("gpt2", transformer, {"FastGelu", "SkipLayerNormalization"}),
        ("minilm", extended, {"BiasGelu", "FusedMatMul"}),
        ("minilm", transformer, {"Attention", "EmbedLayerNormalization"}),
        ("minilm", multi_head, {"MultiHeadAttention"}),
    ],
)
def test_optimized(name, optimize, fused, sources, tmp_path):
    path = tmp_path / "model.onnx"
    optimize(sources / name, path, "gpt2" if name == "gpt2" else "bert")
    graph = onnx.load(path).graph
    assert fused <= {node.op_type for node in graph.node if node.domain == "com.microsoft"}
    dtypes = {
        value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        for value in graph.input
    }
    for inputs in (text_inputs(2, 9), text_inputs(1, 20)):
        expected = run_onnxruntime(sources / name, inputs).values()
        check_model(path, {key: np.asarray(x, dtypes[key]) for key, x in inputs.items()}, expected)
