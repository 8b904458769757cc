#include "backends/cuda/elementwise.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <span>
#include <string>
#include <variant>

#include "base/format.h"
#include "base/multi_index.h"
#include "base/overloaded.h"

namespace gconv::cuda {
namespace {

static_assert(kMaxInputs == schedule::kMaxElementwiseInputs &&
              kMaxLiterals == schedule::kMaxInstructions);
static_assert(sizeof(ElementwiseArguments) <= 4096, "Every driver takes this much.");

// A program as device code. Literals are arguments, since many of them derive from sizes.
struct Expression {
  std::string loads;       // Of a pack from each input.
  std::string statements;  // For element i of the packs.
  std::vector<U64> literals;
  bool can_fail = false;
};

std::string CallOf(const schedule::Apply& apply, DType dtype) {
  const prim::ElementwiseOpInfo& info = prim::InfoOf(apply.op);
  std::string call = DeviceName(info.name);
  if (apply.op == prim::ElementwiseOp::kCast) {
    call += Format("<{}>", DeviceType(dtype));
  }
  for (int i = 0; i < info.arity; ++i) {
    call += Format("{}v{}", i == 0 ? "(" : ", ", apply.operands.at(i));
  }
  if (prim::CanFail(apply.op, dtype)) {
    call += Format(", {{arguments.fault, arguments.step, {}}}", static_cast<int>(apply.op));
  }
  return call + ")";
}

Expression Translate(std::span<const schedule::Instruction> program) {
  Expression expression;
  for (size_t i = 0; i < program.size(); ++i) {
    const DType dtype = program[i].dtype;
    const std::string type = DeviceType(dtype);
    const Overloaded translate = {
        [&](const schedule::Load& load) {
          expression.loads +=
              Format("  const auto p{} = cursor.template Load<{}>({});\n", i, type, load.input);
          return Format("p{}[i]", i);
        },
        [&](const schedule::Literal& literal) {
          expression.literals.push_back(std::bit_cast<U64>(literal.bytes));
          return Format("Literal<{}>(arguments.literals[{}])", type,
                        expression.literals.size() - 1);
        },
        [&](const schedule::Apply& apply) {
          expression.can_fail |= prim::CanFail(apply.op, dtype);
          return CallOf(apply, dtype);
        }};
    const std::string value = std::visit(translate, program[i].action);
    expression.statements += Format("    const Value<{}> v{} = {};\n", type, i, value);
  }
  expression.statements += Format("    return v{};\n", program.size() - 1);
  return expression;
}

// A thread takes twice as many elements if they are too small to fill the widest memory access.
int64_t EvenPackSize(const schedule::Step& step) {
  const auto is_small = [](const schedule::View& view) {
    return ByteWidth(view.dtype) * 2 * kPackSize <= kWidestAccess;
  };
  return is_small(step.output) && std::ranges::all_of(step.inputs, is_small) ? 2 * kPackSize
                                                                             : kPackSize;
}

bool IsEven(const schedule::Step& step) {
  const auto is_even = [size = EvenPackSize(step)](const schedule::View& view) {
    int64_t reach = 0;
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      reach += (view.shape[axis] - 1) * std::abs(view.strides[axis]);
    }
    return HasWholePacks(view, size) && reach < std::numeric_limits<int32_t>::max();
  };
  return is_even(step.output) && std::ranges::all_of(step.inputs, is_even);
}

Expression ExpressionOf(const schedule::Step& step) {
  return Translate(std::get<schedule::Elementwise>(step.kernel).program);
}

// The arguments for the last `rank` axes, without addresses.
ElementwiseArguments ArgumentsOf(const Expression& expression, const schedule::Step& step,
                                 size_t rank) {
  const auto copy_last = [&](const Shape& values, I64* target) {
    std::ranges::reverse_copy(std::span(values).last(rank), target);
  };
  const bool even = IsEven(step);
  Shape packs = step.output.shape;
  packs.back() = even ? packs.back() / EvenPackSize(step) : CountPacks(packs.back());
  ElementwiseArguments arguments = {.count = ElementCount(std::span(packs).last(rank)),
                                    .width = step.output.shape.back(),
                                    .rank = static_cast<int>(rank),
                                    .even = even};
  std::transform(packs.rbegin(), packs.rbegin() + arguments.rank, arguments.shape, DivisorOf);
  copy_last(step.output.strides, arguments.output.strides);
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    copy_last(step.inputs[i].strides, arguments.inputs[i].strides);
  }
  std::ranges::copy(expression.literals, arguments.literals);
  return arguments;
}

Command PrepareElementwise(const Sources& sources, const schedule::Step& step,
                           Resources& resources) {
  const Expression expression = ExpressionOf(step);
  CUfunction function = resources.kernels.Get(sources[0]);
  const Device& device = *resources.device;

  // Axes beyond those that the kernel has room for take a launch for each of their positions.
  const Shape& shape = step.output.shape;
  const size_t rank = std::min<size_t>(shape.size(), kMaxAxes);
  const Shape outer(shape.begin(), shape.end() - static_cast<ptrdiff_t>(rank));
  const ElementwiseArguments prototype = ArgumentsOf(expression, step, rank);

  const auto enqueue = [=, &device, inputs = step.inputs,
                        output = step.output](const Operands& operands) {
    ElementwiseArguments arguments = prototype;
    arguments.fault = operands.fault;
    arguments.step = operands.step;
    ForEachIndex(outer, [&](const Shape& index) {
      const auto start = [&](Address address, const schedule::View& view) {
        return Advance(address, view.dtype, Dot(index, view.strides));
      };
      arguments.output.address = start(operands.output, output);
      for (size_t i = 0; i < inputs.size(); ++i) {
        arguments.inputs[i].address = start(operands.inputs[i], inputs[i]);
      }
      device.Launch(function, device.GridForItems(arguments.count), arguments);
    });
  };
  return {.enqueue = enqueue, .can_fail = expression.can_fail};
}

}  // namespace

std::string DefineEvaluate(const schedule::Step& step) {
  const Expression expression = ExpressionOf(step);
  return Format(
      "{}template <typename Cursor>\n"
      "__device__ auto Evaluate(const ElementwiseArguments& arguments, const Cursor& cursor) {{\n"
      "{}  return MakePack<Element, Cursor::kSize>([&](int i) {{\n{}  }});\n}}\n",
      DefineElement(step.output.dtype), expression.loads, expression.statements);
}

ElementwiseArguments ElementwiseArgumentsOf(const schedule::Step& step) {
  return ArgumentsOf(ExpressionOf(step), step, step.output.shape.size());
}

Implementation Implement(const schedule::Elementwise& /*kernel*/, const schedule::Step& step) {
  const std::string definitions = DefineNumber("kInputs", std::ssize(step.inputs)) +
                                  DefineNumber("kEvenPackSize", EvenPackSize(step)) +
                                  DefineEvaluate(step);
  return {{{"elementwise", definitions}}, PrepareElementwise};
}

}  // namespace gconv::cuda
