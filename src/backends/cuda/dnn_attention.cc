#include "backends/cuda/dnn_attention.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "backends/cuda/driver/dnn.h"

namespace gconv::cuda {
namespace {

enum AttentionTensor : int64_t { kQueryId, kKeyId, kValueId, kAttendedId, kScaleId };

float ScaleOf(const prim::Attention& attention) {
  double scale = 1;
  for (const prim::ScoreMod& mod : attention.score_mods) {
    scale *= mod.number;
  }
  return static_cast<float>(scale);
}

std::vector<Descriptor> DescribeAttention(const schedule::Step& step) {
  const auto tensor = [&](int64_t id) {
    const schedule::View& view = id == kAttendedId ? step.output : step.inputs[id];
    return DnnTensor{id, view.dtype, view.shape, view.strides, view.offset}.Describe();
  };
  const Shape ones(step.output.shape.size(), 1);
  const DnnTensor scale = {
      .id = kScaleId, .dtype = DType::kFloat32, .shape = ones, .strides = ones, .is_on_host = true};
  return {Descriptor(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
              .Set(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, tensor(kQueryId))
              .Set(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, tensor(kKeyId))
              .Set(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, tensor(kValueId))
              .Set(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, tensor(kAttendedId))
              .Set(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, scale.Describe())
              .Finalize()};
}

// cuDNN wants a stride for an axis of size 1 too.
schedule::Step WithPositiveStrides(schedule::Step step) {
  for (schedule::View* view :
       {step.inputs.data(), &step.inputs[1], &step.inputs[2], &step.output}) {
    const int64_t reach = std::inner_product(view->shape.begin(), view->shape.end(),
                                             view->strides.begin(), int64_t{0});
    for (size_t axis = 0; axis + 1 < view->shape.size(); ++axis) {
      view->strides[axis] = view->shape[axis] == 1 ? reach : view->strides[axis];
    }
  }
  return step;
}

}  // namespace

bool SuitsCudnnAttention(const schedule::Step& step) {
  const auto& attention = std::get<prim::Attention>(step.kernel);
  const auto scales = [](const prim::ScoreMod& mod) {
    return mod.kind == prim::ScoreMod::Kind::kScale && mod.number > 0;
  };
  if (BitWidth(step.output.dtype) != 16 || step.output.shape[2] < kAttentionQueries ||
      attention.has_lengths || attention.guard != prim::MaskedRowGuard::kNone ||
      !std::ranges::all_of(attention.score_mods, scales)) {
    return false;
  }
  const auto is_plain = [](const schedule::View& view) {
    return HasWholePacks(view, kWidestAccess / ByteWidth(view.dtype)) &&
           std::ranges::min(view.strides) > 0 &&
           ElementCount(view.shape) <= std::numeric_limits<int32_t>::max();
  };
  const schedule::Step described = WithPositiveStrides(step);
  return std::ranges::all_of(described.inputs, is_plain) && is_plain(described.output);
}

std::optional<Command> AttendWithCudnn(const schedule::Step& step, const Device& device) {
  const schedule::Step described = WithPositiveStrides(step);
  std::string key =
      Format("attention {} {}", DTypeName(step.output.dtype), ToString(described.output.strides));
  for (const schedule::View& view : described.inputs) {
    key += ToString(view.shape) + ToString(view.strides);
  }
  Dnn* dnn = DnnOf(device);
  const DnnRequest request = {.key = key,
                              .describe = [&] { return DescribeAttention(described); },
                              .allows_compiling = true,
                              .allows_fallback = false};
  const auto plan = dnn != nullptr ? dnn->PlanFor(request, 0) : nullptr;
  if (plan == nullptr) {
    return std::nullopt;
  }
  const float scale = ScaleOf(std::get<prim::Attention>(step.kernel));
  const auto enqueue = [=, &device](const Operands& operands) {
    dnn->Enqueue(*plan,
                 {{kQueryId, operands.inputs[0]},
                  {kKeyId, operands.inputs[1]},
                  {kValueId, operands.inputs[2]},
                  {kAttendedId, operands.output},
                  {kScaleId, AddressOf(&scale)}},
                 operands.workspace, device.stream());
  };
  return Command{.enqueue = enqueue, .workspace_size = plan->workspace_size, .calls_library = true};
}

}  // namespace gconv::cuda
