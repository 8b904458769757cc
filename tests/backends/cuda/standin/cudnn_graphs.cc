#include "standin/cudnn_graphs.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/dtype.h"
#include "base/elements.h"
#include "base/multi_index.h"
#include "standin/context.h"
#include "standin/convolution.h"
#include "standin/gemm.h"

namespace gconv::standin {
namespace {

DType DTypeOf(const Record& tensor) {
  const std::map<cudnnDataType_t, DType> dtypes = {{CUDNN_DATA_HALF, DType::kFloat16},
                                                   {CUDNN_DATA_BFLOAT16, DType::kBFloat16},
                                                   {CUDNN_DATA_FLOAT, DType::kFloat32},
                                                   {CUDNN_DATA_DOUBLE, DType::kFloat64}};
  const auto found = dtypes.find(tensor.One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE));
  Require(found != dtypes.end(), CUDA_ERROR_NOT_SUPPORTED, "only floats are modelled");
  return found->second;
}

int64_t IdOf(const Record& tensor) {
  return tensor.One<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
}

Address AddressIn(const Record& pack, const Record& tensor) {
  const Shape ids = pack.All<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto found = std::ranges::find(ids, IdOf(tensor));
  Require(found != ids.end() && tensor.One<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) == 0,
          CUDA_ERROR_INVALID_VALUE, "tensor {} has no address", IdOf(tensor));
  return pack.All<Address>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(found - ids.begin());
}

// A tensor, at the address that the variant pack gives for its id.
StridedTensor Bind(const Record& tensor, DType dtype, const Record& pack) {
  Require(DTypeOf(tensor) == dtype, CUDA_ERROR_NOT_SUPPORTED, "mixed types are not modelled");
  const Address address = AddressIn(pack, tensor);
  Require(address % tensor.One<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
          CUDA_ERROR_INVALID_VALUE, "tensor {} is aligned less than its plan was told",
          IdOf(tensor));
  StridedTensor bound = {tensor.All<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS),
                         tensor.All<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)};
  bound.data = Context::Current().memory().Resolve(address, ByteCount(dtype, bound.extent()));
  return bound;
}

// Returns what a pointwise operation does to the elements of y, which it is given in f64.
std::function<void(std::vector<double>&)> PointwiseOf(const Record& operation,
                                                      const Convolution& conv, const Record& pack) {
  const Record& function = operation.Part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  const auto mode = function.One<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    return [](std::vector<double>& y) { std::ranges::transform(y, y.begin(), Relu); };
  }
  Require(mode == CUDNN_POINTWISE_ADD, CUDA_ERROR_NOT_SUPPORTED, "mode {} is not modelled", +mode);
  const StridedTensor b =
      Bind(operation.Part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), conv.dtype, pack);
  Shape broadcast = b.strides;
  for (size_t axis = 0; axis < broadcast.size(); ++axis) {
    broadcast[axis] = b.shape[axis] == 1 ? 0 : broadcast[axis];
  }
  return [=](std::vector<double>& y) {
    const std::vector<double> addends = Load(conv.dtype, b);
    ForEachIndex(conv.y.shape, [&](const Shape& index) {
      y[Dot(index, conv.y.strides)] += addends[Dot(index, broadcast)];
    });
  };
}

std::function<void()> ConvolutionWork(std::span<const std::shared_ptr<const Record>> operations,
                                      bool tensor_cores, const Record& pack) {
  const Record& first = *operations[0];
  const Record& window = first.Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
  const DType dtype = DTypeOf(first.Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
  const auto scalar = [&](Record::Name name) {
    return dtype == DType::kFloat64 ? first.One<double>(name) : first.One<float>(name);
  };
  Require(scalar(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA) == 1 &&
              scalar(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA) == 0 &&
              window.One<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
                  CUDNN_CROSS_CORRELATION &&
              window.One<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) != CUDNN_DATA_HALF,
          CUDA_ERROR_NOT_SUPPORTED, "only a plain cross-correlation with wide sums is modelled");
  const Record* result = &first.Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
  for (const auto& operation : operations.subspan(1)) {
    Require(IdOf(operation->Part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)) == IdOf(*result),
            CUDA_ERROR_NOT_SUPPORTED, "only a chain of operations is modelled");
    result = &operation->Part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  }
  const Convolution conv = {
      .dtype = dtype,
      .x = Bind(first.Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X), dtype, pack),
      .w = Bind(first.Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W), dtype, pack),
      .y = Bind(*result, dtype, pack),
      .strides = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
      .dilations = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS),
      .pads_before = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
      .tf32 = tensor_cores && dtype == DType::kFloat32};
  std::vector<std::function<void(std::vector<double>&)>> chain;
  for (const auto& operation : operations.subspan(1)) {
    chain.push_back(PointwiseOf(*operation, conv, pack));
  }
  return [=] {
    std::vector<double> y = Convolve(conv);
    for (const auto& apply : chain) {
      apply(y);
    }
    StoreElements<double>(dtype, y, conv.y.data);
  };
}

// softmax(scale * Q Kᵀ) V. Each is [batch, heads, rows, columns], and heads may share K and V.
std::function<void()> AttentionWork(const Record& operation, const Record& pack) {
  const DType dtype = DTypeOf(operation.Part(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC));
  const StridedTensor q = Bind(operation.Part(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC), dtype, pack);
  const StridedTensor k = Bind(operation.Part(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC), dtype, pack);
  const StridedTensor v = Bind(operation.Part(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC), dtype, pack);
  const StridedTensor o = Bind(operation.Part(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC), dtype, pack);
  const Record& by_value = operation.Part(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC);
  Require(by_value.One<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0 &&
              DTypeOf(by_value) == DType::kFloat32,
          CUDA_ERROR_NOT_SUPPORTED, "only an f32 scale on the host is modelled");
  const float scale = *std::bit_cast<const float*>(AddressIn(pack, by_value));
  return [=] {
    const std::vector<double> queries = Load(dtype, q);
    const std::vector<double> keys = Load(dtype, k);
    const std::vector<double> values = Load(dtype, v);
    ForEachIndex(std::span(o.shape).first(3), [&](const Shape& row) {
      const auto start = [&](const StridedTensor& x, int64_t line) {
        return Dot(Shape{row[0], row[1] / (q.shape[1] / x.shape[1]), line}, x.strides);
      };
      std::vector<double> weights(k.shape[2]);
      for (int64_t key = 0; key < k.shape[2]; ++key) {
        const double* query = &queries[start(q, row[2])];
        weights[key] =
            scale * std::inner_product(query, query + q.shape[3], &keys[start(k, key)], 0.0);
      }
      const double peak = std::ranges::max(weights);
      std::ranges::transform(weights, weights.begin(),
                             [&](double x) { return std::exp(x - peak); });
      const double total = std::reduce(weights.begin(), weights.end());
      std::vector<double> result(o.shape[3]);
      for (int64_t key = 0; key < k.shape[2]; ++key) {
        std::transform(
            result.begin(), result.end(), &values[start(v, key)], result.begin(),
            [&](double sum, double value) { return sum + weights[key] / total * value; });
      }
      StoreElements<double>(dtype, result, o.data + ByteCount(dtype, start(o, row[2])));
    });
  };
}

}  // namespace

std::function<void()> WorkOfGraph(const Record& configuration, const Record& pack) {
  bool tensor_cores = false;
  for (const cudnnBackendNumericalNote_t note : configuration.notes) {
    tensor_cores = tensor_cores || note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    Require(
        note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE || note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP,
        CUDA_ERROR_NOT_SUPPORTED, "numerical note {} is not modelled", +note);
  }
  const auto& operations = configuration.Part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
                               .parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  return operations.at(0)->type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR
             ? AttentionWork(*operations[0], pack)
             : ConvolutionWork(operations, tensor_cores, pack);
}

}  // namespace gconv::standin
