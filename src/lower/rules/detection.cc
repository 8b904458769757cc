// torchvision's operators, which ONNX has too.

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "lower/rules/rules.h"

namespace gconv::lower {
namespace {

Results SuppressBoxes(Call& call) {
  Emitter& emitter = call.emitter();
  const Value given = Upcast(call.Tensor(0, "dets"));
  const Value scores = Upcast(call.Tensor(1, "scores"));
  const double threshold = call.Float(2, "iou_threshold");
  if (given.dtype() != DType::kFloat32 || !(threshold >= 0 && threshold <= 1)) {
    Fail(ErrorCode::kUnsupported, "ONNX needs boxes of f32, and a threshold from 0 to 1");
  }
  // ONNX would swap corners that are the wrong way round. In torchvision such a box overlaps none.
  const Value boxes = Max(given, Gather(given, 1, Ints(emitter, {0, 1, 0, 1})));
  const Inputs inputs = {Unsqueeze(boxes, {0}), Unsqueeze(scores, {0, 1}),
                         Pack(emitter, {SizeOf(scores, 0)}),
                         Unsqueeze(ScalarLike(boxes, threshold), {0})};
  const Value selected = Op({{DType::kInt64, {ir::Dim(), 3}}}, "NonMaxSuppression", inputs)[0];
  return Gather(selected, 1, Int(emitter, 2));
}

Results AlignRegions(Call& call) {
  const Value x = call.Tensor(0, "input");
  const Value regions = call.Tensor(1, "rois");
  const int64_t height = call.Int(3, "pooled_height");
  const int64_t width = call.Int(4, "pooled_width");
  const Attributes attributes = {
      {"coordinate_transformation_mode",
       call.Flag(6, "aligned") ? "half_pixel" : "output_half_pixel"},
      {"output_height", height},
      {"output_width", width},
      {"sampling_ratio", std::max<int64_t>(call.Int(5, "sampling_ratio"), 0)},
      {"spatial_scale", call.Float(2, "spatial_scale")}};
  const Inputs inputs = {Upcast(x), Upcast(Slice(regions, 1, 1, 5)),
                         Cast(Gather(regions, 1, Int(call.emitter(), 0)), DType::kInt64)};
  const Dims dims = {regions.dims()[0], x.dims()[Axis(1, x.rank())], height, width};
  return Cast(Op({{UpcastDType(x.dtype()), dims}}, "RoiAlign", inputs, attributes)[0], x.dtype());
}

Results DeformableConvolution(Call& call) {
  constexpr int64_t kFirstOpset = 19;
  if (call.opset() < kFirstOpset) {
    Fail(ErrorCode::kUnsupported, "it needs opset {}", kFirstOpset);
  }
  const Value x = call.Tensor(0, "input");
  const Value weight = call.Tensor(1, "weight");
  const Value offsets = call.Tensor(2, "offset");
  const Value mask = call.Tensor(3, "mask");
  const Inputs inputs = {Upcast(x), Upcast(weight), Upcast(offsets), Upcast(call.Tensor(4, "bias")),
                         call.Flag(13, "use_mask") ? std::optional(Upcast(mask)) : std::nullopt};
  const int64_t rows = call.Int(7, "pad_h");
  const int64_t columns = call.Int(8, "pad_w");
  const Attributes attributes = {
      {"strides", Shape{call.Int(5, "stride_h"), call.Int(6, "stride_w")}},
      {"pads", Shape{rows, columns, rows, columns}},
      {"dilations", Shape{call.Int(9, "dilation_h"), call.Int(10, "dilation_w")}},
      {"group", call.Int(11, "groups")},
      {"offset_group", call.Int(12, "offset_groups")}};
  Dims dims = offsets.dims();
  dims[Axis(1, offsets.rank())] = weight.dims()[Axis(0, weight.rank())];
  return Cast(Op({{UpcastDType(x.dtype()), dims}}, "DeformConv", inputs, attributes)[0], x.dtype());
}

}  // namespace

std::vector<RuleRow> DetectionRules() {
  return {
      {"torchvision::deform_conv2d", DeformableConvolution},
      {"torchvision::nms", SuppressBoxes},
      {"torchvision::roi_align", AlignRegions},
  };
}

}  // namespace gconv::lower
