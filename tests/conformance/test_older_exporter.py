"""Most ONNX files in the wild come from PyTorch's older, tracing exporter, at older opsets."""

import functools
import warnings

import architectures
import pytest
import torch
from harness import assert_close, run_onnxruntime
from package import gconv
from torchvision.models import detection, segmentation

pytestmark = pytest.mark.full


def detector(kind, **options):
    backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    limits = {"rpn_post_nms_top_n_test": 12, "box_detections_per_img": 4, "box_score_thresh": 0}
    model = kind(backbone, num_classes=3, min_size=96, max_size=128, **limits, **options)
    return model.eval(), (torch.rand(1, 3, 80, 100),)


def segmenter():
    model = segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=3)
    return architectures.liven(model, (torch.randn(2, 3, 64, 80),))


class Tagger(torch.nn.Module):
    """Recurrent layers over rows of different lengths."""

    def __init__(self, kind):
        super().__init__()
        self.layers = kind(8, 12, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, x, lengths):
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True)
        return torch.nn.utils.rnn.pad_packed_sequence(self.layers(packed)[0])[0]


def tagger(kind):
    return Tagger(kind).eval(), (torch.randn(3, 7, 8), torch.tensor([7, 4, 1]))


def architectures_at(opset, *names):
    return {name: (architectures.ARCHITECTURES[name], opset) for name in names}


MODELS = {
    "mask_rcnn": (functools.partial(detector, detection.MaskRCNN), 11),
    "keypoint_rcnn": (functools.partial(detector, detection.KeypointRCNN, num_keypoints=2), 16),
    "segmenter": (segmenter, 11),
    "lstm": (functools.partial(tagger, torch.nn.LSTM), 9),
    "gru": (functools.partial(tagger, torch.nn.GRU), 14),
    **architectures_at(9, "resnet", "densenet"),
    **architectures_at(
        14, "efficientnet", "swin_v2", "bert", "deberta_v2", "t5", "llama", "wav2vec2"
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_matches_onnxruntime(name, tmp_path):
    build, opset = MODELS[name]
    torch.manual_seed(0)
    module, arguments = build()
    inputs = {f"x{i}": argument.numpy() for i, argument in enumerate(arguments)}
    path = tmp_path / "model.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            arguments,
            path,
            dynamo=False,
            opset_version=opset,
            input_names=list(inputs),
            dynamic_axes={key: [0] for key in inputs},
        )
    expected = list(run_onnxruntime(path, inputs).values())
    session = gconv.Session(path)
    for _ in range(2):
        results = session(**inputs)
        for result, wanted in zip(
            results if len(expected) > 1 else [results], expected, strict=True
        ):
            assert_close(result, wanted)
