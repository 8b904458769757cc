"""Published text-to-speech models agree with onnxruntime. Their lengths depend on their data."""

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import assert_close
from in_process import backend
from onnx import helper
from package import gconv

pytestmark = pytest.mark.full

PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"

# Values inside Kokoro.
GENERATOR = "/decoder/decoder/generator"
PITCH = "/encoder/F0_proj/Conv_output_0"
ENERGY = "/encoder/N_proj/Conv_output_0"
SOURCE = f"{GENERATOR}/m_source/l_tanh/Tanh_output_0"
TRANSFORM = f"{GENERATOR}/STFT_output_0"
POLAR = f"{GENERATOR}/Concat_3_output_0"


def download(model):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(*model)


def test_piper_without_its_noise():
    path = download(PIPER)
    ours, theirs = gconv.Session(path), onnxruntime.InferenceSession(path)

    def call(length, noise):
        return {
            "input": np.random.RandomState(length).randint(0, 120, (1, length)),
            "input_lengths": np.int64([length]),
            "scales": np.float32([noise, 1, 0]),
        }

    for length in (21, 57, 21):
        (expected,) = theirs.run(None, call(length, 0))
        np.testing.assert_allclose(ours(**call(length, 0)), expected, atol=1e-3 * expected.max())
    assert not np.array_equal(ours(**call(21, 0.667)), ours(**call(21, 0.667)))


def cut(model, names):
    """Make each value an input of the nodes that read it. Its own node gives "own NAME"."""
    for node in model.graph.node:
        node.output[:] = [f"own {name}" if name in names else name for name in node.output]
    for output in model.graph.output:
        output.name = f"own {output.name}" if output.name in names else output.name
    float32 = onnx.TensorProto.FLOAT
    model.graph.input.extend(helper.make_tensor_value_info(name, float32, None) for name in names)


def test_kokoro_stage_by_stage():
    """It draws no random numbers, but its waveform depends on rounding.

    Its generator reads the angle of each bin of a short transform. That jumps by 2 pi at the
    negative axis, and is all rounding where the bin is 0, as most are in unvoiced frames. So gconv
    runs the whole model, and onnxruntime repeats each stage from gconv's input to it.
    """
    model, inner = onnx.load(download(KOKORO)), [PITCH, ENERGY, SOURCE, TRANSFORM, POLAR]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, inner))
    ours = backend.prepare(model)
    joints = [PITCH, SOURCE, TRANSFORM, POLAR]
    cut(model, joints)
    theirs = onnxruntime.InferenceSession(model.SerializeToString())

    for length in (6, 14):
        random = np.random.RandomState(length)
        inputs = {
            "input_ids": np.int64([[0, *random.randint(43, 160, length), 0]]),
            "style": random.normal(0, 0.1, (1, 256)).astype(np.float32),
            "speed": np.float32([1]),
        }
        actual = ours.run(inputs)
        expected = theirs.run(None, {**inputs, **{name: actual[name] for name in joints}})
        assert np.isfinite(actual["waveform"]).all()
        for name, wanted in zip(["waveform", *inner], expected, strict=True):
            if name == SOURCE:
                # It is a sum of sines of amplitude 0.1, at angles that f32 rounds by up to 0.004.
                np.testing.assert_allclose(actual[name], wanted, atol=1e-3, rtol=0, strict=True)
            else:
                assert_close(actual[name], wanted)
