"""A published sentence encoder, in its quantised and half-precision variants."""

import functools

import numpy as np
import onnx

SENTENCES = [
    "The harbour froze in January, and the ferries did not sail again until the middle of March.",
    "How long should rye bread rest before it is cut?",
    "A compiler turns source code into instructions that a processor can run.",
]
# Those that `remake` makes with onnxruntime's tools.
REMADE = "model_uint8", "model_q4", "model_bnb4", "model_fp16", "model_q4f16"


@functools.cache
def download(variant):
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx")


def sentence_inputs():
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    return dict(tokenizer(SENTENCES, padding=True, return_tensors="np"))


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def remake(variant, path):
    from onnxruntime import quantization
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.transformers.float16 import convert_float_to_float16

    if variant == "model_uint8":
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_dynamic(download("model"), path, weight_type=unsigned)
        return
    model = onnx.load(download("model"))
    if variant != "model_fp16":
        quantizer = (
            MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, block_size=64)
            if variant == "model_bnb4"
            else MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
        )
        quantizer.process()
        model = quantizer.model.model
    if variant.endswith("16"):
        model = convert_float_to_float16(model, keep_io_types=True)
    onnx.save(model, path)
