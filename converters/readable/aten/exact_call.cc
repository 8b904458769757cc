#include "converters/readable/aten/exact_call.h"

#include <algorithm>
#include <utility>

#include "converters/readable/aten/data.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/syntax/lexer.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {
namespace {

bool HasRegions(const ir::Node& node, std::string_view first, std::string_view second) {
  const auto is = [&](size_t position, std::string_view name) {
    return node.attributes[position].name == name &&
           node.attributes[position].value.Is<ir::GraphId>();
  };
  return node.op.domain == ir::kRegionDomain && node.attributes.size() == 2 && is(0, first) &&
         is(1, second);
}

class CallPrinter {
 public:
  CallPrinter(const ir::Function& function, const ValuePrinter& value, const RegionPrinter& region)
      : function_(function), value_(value), region_(region) {}

  CallCode Run(const ir::Node& node) {
    const std::vector<ir::Attribute>& regions = node.attributes;
    const Returns returns = ReturnsOf(node.op);
    bool unpack = returns == Returns::kList || returns == Returns::kTuple;
    Code value;
    if (node.op.name == "cond" && node.inputs.size() == 1 &&
        HasRegions(node, "then", "otherwise")) {
      value = {"run_cond(",
               {Argument(node.inputs[0]), Region(regions[0].value, "then", true),
                Region(regions[1].value, "otherwise", true)},
               ")"};
    } else if (node.op.name == "while_loop" && HasRegions(node, "condition", "body")) {
      value = {"run_while_loop(",
               {Region(regions[0].value, "condition", true),
                Region(regions[1].value, "body", false), Argument(MakeTuple(node.inputs))},
               ")"};
      unpack = true;
    } else if (std::optional<Code> infix = InfixCode(node)) {
      value = *std::move(infix);
    } else if (returns == Returns::kUnknown && node.outputs.size() == 1) {
      value = {"sole_result(", {Call(node)}, ")"};
    } else {
      value = Call(node);
    }
    return {std::move(value), unpack};
  }

 private:
  Code Region(const ir::Datum& region, const std::string& hint, bool bare) {
    return region_(*region.As<ir::GraphId>(), hint, bare);
  }

  Code Argument(const ir::Datum& datum) {
    return DataCode(datum, [&](const ir::Datum& part) {
      if (part.Is<ir::TensorId>()) {
        Fail(ErrorCode::kUnsupported, "an operator's tensor must be a value, not a literal");
      }
      if (const auto* id = part.As<ir::ValueId>()) {
        return std::optional(Code{value_(*id)});
      }
      return part.Is<ir::GraphId>() ? std::optional(Region(part, "region", false)) : std::nullopt;
    });
  }

  bool IsNumber(ir::ValueId id) const { return ir::IsNumber(function_.values[id].type); }

  // Python's own operator, if what it is given makes that mean the same.
  std::optional<Code> InfixCode(const ir::Node& node) {
    const Infix* infix = FindInfix(node.op);
    if (infix == nullptr || infix->operands != node.inputs.size() || !node.attributes.empty() ||
        node.outputs.empty() || std::ranges::none_of(node.inputs, &ir::Datum::Is<ir::ValueId>)) {
      return std::nullopt;
    }
    std::string left = OneLine(Argument(node.inputs[0]));
    if (infix->operands == 1) {
      return Code{Format("{}{}{}", infix->symbol, infix->symbol == "not" ? " " : "", left)};
    }
    left = left.starts_with('-') && infix->symbol == "**" ? "(" + left + ")" : left;
    return Code{Format("{} {} {}", left, infix->symbol, OneLine(Argument(node.inputs[1])))};
  }

  Code Call(const ir::Node& node) {
    std::string callee = CalleeCode(node.op);
    // `.default` goes without saying if no other overload would take the arguments.
    if (FindOverload(node.op) != nullptr && callee.ends_with(".default")) {
      const std::vector<ir::Node> candidates =
          Candidates(node, CallStyle::kPacket, [&](ir::ValueId id) { return IsNumber(id); });
      if (candidates.size() == 1 && candidates[0].op == node.op) {
        callee.erase(callee.rfind('.'));
      }
    }
    Code call{callee + "(", {}, ")"};
    for (const ir::Datum& input : node.inputs) {
      call.items.push_back(Argument(input));
    }
    for (const ir::Attribute& attribute : node.attributes) {
      Code value = Argument(attribute.value);
      const bool plain = IsIdentifier(attribute.name) && !attribute.name.starts_with("__");
      call.items.push_back(plain ? std::move(value).Between(attribute.name + "=")
                                 : std::move(value).Between(
                                       Format("**{{{}: ", OneLine(DataCode(attribute.name))), "}"));
    }
    return call;
  }

  const ir::Function& function_;
  const ValuePrinter& value_;
  const RegionPrinter& region_;
};

}  // namespace

CallCode ExactCall(const ir::Function& function, const ir::Node& node, const ValuePrinter& value,
                   const RegionPrinter& region) {
  return CallPrinter(function, value, region).Run(node);
}

Code ContextCode(const ir::Node& mode) {
  const std::vector<ir::Datum>& settings = mode.inputs;
  if (mode.op.name == "grad_mode") {
    return {settings[0] == ir::Datum(true) ? "torch.enable_grad()" : "torch.no_grad()"};
  }
  if (mode.op.name == "checkpoint") {
    return {"checkpointed(", {DataCode(settings[0]), DataCode(settings[1])}, ")"};
  }
  Code call{"torch.autocast(", {DataCode(settings[0])}, ")"};
  if (!settings[1].Is<ir::None>()) {
    call.items.push_back(DataCode(settings[1]));
  }
  if (settings[2] != ir::Datum(true)) {
    call.items.push_back(DataCode(settings[2]).Between("enabled="));
  }
  if (!settings[3].Is<ir::None>()) {
    call.items.push_back(DataCode(settings[3]).Between("cache_enabled="));
  }
  return call;
}

}  // namespace gconv::readable::aten
