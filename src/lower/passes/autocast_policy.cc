#include "lower/passes/autocast_policy.h"

#include <array>
#include <string>

#include "base/format.h"

namespace gconv::lower::passes {
namespace {

struct Row {
  std::string_view device;  // Empty for both.
  CastPolicy policy;
  std::string_view operators;  // Each between spaces.
};

// The first row that matches holds.
constexpr auto kRows = std::to_array<Row>({
    {"", CastPolicy::kLow,
     " _convolution addbmm addmm baddbmm bmm conv1d conv2d conv3d conv_tbc conv_transpose1d"
     " conv_transpose2d conv_transpose3d linalg_vecdot linear matmul mm prelu"
     " scaled_dot_product_attention "},
    {"", CastPolicy::kFloat32,
     " binary_cross_entropy_with_logits cdist cosine_embedding_loss hinge_embedding_loss"
     " huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss"
     " multilabel_margin_loss nll_loss nll_loss2d poisson_nll_loss prod smooth_l1_loss"
     " soft_margin_loss triplet_margin_loss "},
    {"cpu", CastPolicy::kFloat32,
     " adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy"
     " cross_entropy_loss grid_sampler grid_sampler_2d grid_sampler_3d max_pool3d max_unpool2d"
     " max_unpool3d nanquantile quantile reflection_pad1d reflection_pad2d replication_pad1d"
     " replication_pad2d replication_pad3d trace "},
    {"cpu", CastPolicy::kWidest, " cat index_copy stack "},
    {"cuda", CastPolicy::kLow,
     " addmv addr chain_matmul convolution einsum gru_cell linalg_multi_dot lstm_cell mv"
     " rnn_relu_cell rnn_tanh_cell "},
    {"cuda", CastPolicy::kFloat32,
     " _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d"
     " _upsample_nearest_exact2d _upsample_nearest_exact3d acos asin cosh cosine_similarity"
     " cumprod cumsum dist erfinv exp expm1 frobenius_norm group_norm layer_norm"
     " linalg_matrix_norm linalg_vector_norm log log10 log1p log2 log_softmax logsumexp"
     " native_layer_norm norm pdist pow reciprocal renorm rsqrt sinh softmax softplus sum tan"
     " upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d"
     " upsample_nearest2d upsample_nearest3d upsample_trilinear3d "},
    {"cuda", CastPolicy::kWidest,
     " addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot"
     " vdot "},
    {"", CastPolicy::kRecorded,
     " cross_entropy_loss einsum gru gru_cell inner linalg_matmul linalg_norm lstm lstm_cell"
     " nll_loss_nd pad pairwise_distance rms_norm rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell"
     " square tensordot "},
});

}  // namespace

bool HasAutocastPolicy(std::string_view device) {
  return device == "cpu" || device == "cuda";
}

CastPolicy AutocastPolicy(std::string_view device, const ir::OpName& op) {
  const std::string word = Format(" {} ", op.name);
  for (const Row& row : kRows) {
    if (op.domain == ir::kAtenDomain && (row.device.empty() || row.device == device) &&
        row.operators.find(word) != std::string_view::npos) {
      return row.policy;
    }
  }
  return CastPolicy::kNone;
}

}  // namespace gconv::lower::passes
