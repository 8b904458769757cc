#include "backends/cpu/elementwise_operations.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <utility>

#include "base/dtype.h"
#include "schedule/instructions.h"

namespace gconv::cpu {
namespace {

using prim::ElementwiseOp;
using Kind = ChainLink::Kind;
using Link = TileOperation::Link;
using Linked = TileOperation::Linked;

bool IsByte(DType dtype) {
  return dtype == DType::kUInt8 || dtype == DType::kInt8;
}

std::optional<Kind> KindOfLink(ElementwiseOp op) {
  constexpr auto kKinds = std::to_array<std::pair<ElementwiseOp, Kind>>({
      {ElementwiseOp::kAdd, Kind::kAdd},
      {ElementwiseOp::kSub, Kind::kSub},
      {ElementwiseOp::kMul, Kind::kMul},
      {ElementwiseOp::kDiv, Kind::kDiv},
      {ElementwiseOp::kMin, Kind::kMin},
      {ElementwiseOp::kMax, Kind::kMax},
      {ElementwiseOp::kRound, Kind::kRound},
  });
  const auto found = std::ranges::find(kKinds, op, &std::pair<ElementwiseOp, Kind>::first);
  return found != kKinds.end() ? std::optional(found->second) : std::nullopt;
}

// Whether the chain's result is known to be small enough to cast to 8 bits.
bool IsBounded(const Linked& chain) {
  constexpr float kHighest = 0x1p30F;
  const auto is_floor = [&](const auto& link) {
    return link.kind == Kind::kMax && std::get<float>(link.operand) <= kHighest;
  };
  const auto last = std::find_if_not(chain.links.rbegin(), chain.links.rend(), is_floor);
  return last != chain.links.rend() && last->kind == Kind::kMin &&
         std::get<float>(last->operand) <= kHighest;
}

class ChainFinder {
 public:
  ChainFinder(std::span<const schedule::Instruction> program,
              std::span<const schedule::View> inputs)
      : program_(program), inputs_(inputs), reads_(program.size()) {
    for (const schedule::Instruction& instruction : program) {
      for (const size_t operand : OperandsOf(instruction)) {
        ++reads_[operand];
      }
    }
  }

  std::vector<TileOperation> Run() && {
    for (const auto& [action, dtype] : program_) {
      TileOperation operation = {TileOperation::Unused{}, dtype, ByteWidth(dtype)};
      if (const auto* apply = std::get_if<schedule::Apply>(&action)) {
        const DType from = program_[OperandsOf(*apply).back()].dtype;
        if (std::optional<Linked> chain = apply->op == ElementwiseOp::kCast
                                              ? LinkCast(*apply, from, dtype)
                                              : LinkArithmetic(*apply, dtype)) {
          operation.action = *std::move(chain);
        } else {
          operation.action = TileOperation::Call{*apply, from};
        }
      } else if (const auto* load = std::get_if<schedule::Load>(&action)) {
        operation.action = *load;
      } else {
        operation.action = std::get<schedule::Literal>(action);
      }
      operations_.push_back(std::move(operation));
    }
    for (size_t i = 0; i + 1 < program_.size(); ++i) {
      if (reads_[i] == 0) {
        operations_[i].action = TileOperation::Unused{};
      }
    }
    return std::move(operations_);
  }

 private:
  // Returns the chain that ends in this operation, if nothing else reads that.
  const Linked* OpenChain(size_t i) const {
    return reads_[i] == 1 ? std::get_if<Linked>(&operations_[i].action) : nullptr;
  }

  // Takes over that chain, or starts one.
  Linked ChainFrom(size_t i) {
    if (OpenChain(i) == nullptr) {
      return {i, program_[i].dtype};
    }
    return std::get<Linked>(std::exchange(operations_[i].action, TileOperation::Unused{}));
  }

  std::optional<decltype(Link::operand)> AsScalar(size_t i) const {
    if (const std::optional<float> number = NumberOf(program_[i])) {
      return *number;
    }
    const auto* load = std::get_if<schedule::Load>(&program_[i].action);
    if (load != nullptr && std::ranges::all_of(inputs_[load->input].strides, std::logical_not())) {
      return *load;
    }
    return std::nullopt;
  }

  std::optional<Linked> LinkCast(const schedule::Apply& cast, DType from, DType to) {
    const size_t x = cast.operands[0];
    if (IsByte(from) && to == DType::kFloat32) {
      const bool continues = OpenChain(x) != nullptr;
      Linked chain = ChainFrom(x);
      if (continues) {
        chain.links.push_back({from == DType::kInt8 ? Kind::kThroughInt8 : Kind::kThroughUInt8});
      }
      return chain;
    }
    if (from == DType::kFloat32 && IsByte(to) && OpenChain(x) != nullptr &&
        IsBounded(*OpenChain(x))) {
      return ChainFrom(x);
    }
    return std::nullopt;
  }

  std::optional<Linked> LinkArithmetic(const schedule::Apply& apply, DType dtype) {
    const std::optional<Kind> kind = KindOfLink(apply.op);
    if (!kind || dtype != DType::kFloat32) {
      return std::nullopt;
    }
    size_t x = apply.operands[0];
    Link link = {*kind};
    if (*kind != Kind::kRound) {
      size_t y = apply.operands[1];
      const bool commutes = *kind != Kind::kSub && *kind != Kind::kDiv;
      if (commutes && (AsScalar(x) || (OpenChain(x) == nullptr && OpenChain(y) != nullptr))) {
        std::swap(x, y);
      }
      if ((*kind == Kind::kMin || *kind == Kind::kMax) && !NumberOf(program_[y])) {
        return std::nullopt;
      }
      link.operand = AsScalar(y).value_or(y);
      reads_[y] -= AsScalar(y) ? 1 : 0;
    }
    Linked chain = ChainFrom(x);
    chain.links.push_back(link);
    return chain;
  }

  std::span<const schedule::Instruction> program_;
  std::span<const schedule::View> inputs_;
  std::vector<size_t> reads_;  // Of each instruction's tile.
  std::vector<TileOperation> operations_;
};

}  // namespace

std::vector<TileOperation> TileOperationsOf(std::span<const schedule::Instruction> program,
                                            std::span<const schedule::View> inputs) {
  return ChainFinder(program, inputs).Run();
}

}  // namespace gconv::cpu
