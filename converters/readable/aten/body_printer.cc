#include "converters/readable/aten/body_printer.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "converters/readable/aten/declaration.h"
#include "converters/readable/aten/exact_call.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/aten/signature_printer.h"
#include "converters/readable/syntax/lexer.h"
#include "converters/readable/syntax/literals.h"
#include "ir/pytorch.h"

namespace gconv::readable::aten {
namespace {

// The variables to delete after each node. Null stands for the start of the body.
using LastUses = std::unordered_map<const ir::Node*, std::vector<std::string>>;

class Liveness {
 public:
  Liveness(const ir::Function& function, const Variables& variables)
      : function_(function), variables_(variables) {}

  LastUses Run() {
    for (const ir::ValueId input : function_.body().inputs) {
      Define(input, nullptr);
    }
    Walk(function_.body());
    for (const ir::Result& result : function_.body().results) {
      last_uses_.erase(variables_.Of(result.value));
    }
    LastUses last_uses;
    for (const std::string& variable : defined_) {
      if (const auto found = last_uses_.find(variable); found != last_uses_.end()) {
        last_uses[found->second].push_back(variable);
      }
    }
    return last_uses;
  }

 private:
  void Define(ir::ValueId id, const ir::Node* node) {
    if (last_uses_.insert_or_assign(variables_.Of(id), node).second) {
      defined_.push_back(variables_.Of(id));
    }
  }

  void Use(ir::ValueId id, const ir::Node* node) {
    if (const auto found = last_uses_.find(variables_.Of(id)); found != last_uses_.end()) {
      found->second = node;
    }
  }

  void Walk(const ir::Graph& graph) {
    for (const ir::Node& node : graph.nodes) {
      if (IsWithBlock(node)) {
        const ir::Graph& body = function_.graphs[BlockOf(node)];
        Walk(body);
        for (const ir::Result& result : body.results) {
          Use(result.value, &node);
        }
      } else {
        ForEachUse(function_, node, [&](ir::ValueId id) { Use(id, &node); });
      }
      for (const std::optional<ir::ValueId> output : node.outputs) {
        if (output) {
          Define(*output, &node);
        }
      }
    }
  }

  const ir::Function& function_;
  const Variables& variables_;
  std::vector<std::string> defined_;
  std::unordered_map<std::string, const ir::Node*> last_uses_;
};

// The text as a comment can hold it: in ASCII, and on one line.
std::string Printable(std::string_view text) {
  const std::string literal = StringLiteral(text);
  const size_t start = literal.find('"') + 1;
  return literal.substr(start, literal.size() - start - 1);
}

class BodyPrinter {
 public:
  BodyPrinter(const ir::Function& function, const ir::State& state, Variables& variables,
              SubstituteWriter& substitutes, WeightsWriter& weights)
      : function_(function),
        state_(state),
        variables_(variables),
        substitutes_(substitutes),
        weights_(weights) {}

  std::string Run() && {
    if (std::ranges::any_of(function_.signature->parameters, &ir::Parameter::donated)) {
      last_uses_ = Liveness(function_, variables_).Run();
    }
    // A weight that is bound a second time has a variable, to tell the two apart.
    for (const ir::Weight& weight : function_.body().weights) {
      const std::string path = EntryCode(state_.entries[weight.entry].name);
      if (variables_.Of(weight.value) != path) {
        Emit({Format("{} = {}", variables_.Of(weight.value), path)});
      }
    }
    PrintDeletions(nullptr);
    PrintNodes(function_.body());
    const CustomPrinter result = [&](const ir::Datum& datum) {
      const auto* collection = datum.As<ir::Collection>();
      return collection != nullptr ? substitutes_.Construct(*collection, result) : Variable(datum);
    };
    const ir::Datum& tree = function_.signature->result;
    Emit(DataCode(tree, result).Between("return "));
    return std::move(code_);
  }

 private:
  void Emit(const Code& code) { code_ += Lines(code, indent_); }

  void EmitBlankLine() { code_ += code_.empty() || code_.ends_with("\n\n") ? "" : "\n"; }

  std::optional<Code> Variable(const ir::Datum& datum) const {
    const auto* id = datum.As<ir::ValueId>();
    return id != nullptr ? std::optional(Code{variables_.Of(*id)}) : std::nullopt;
  }

  Target Declare(ir::ValueId id) {
    weights_.Put(subject::kValue, variables_.Of(id), variables_.RecordOf(id));
    return {variables_.Of(id), AnnotationOf(function_.values[id].type)};
  }

  static Record RecordOf(const ir::Node& node) {
    return Record()
        .AddUnlessEmpty("name", node.name)
        .AddUnlessEmpty("module", node.module_path)
        .AddUnlessEmpty("source", node.source)
        .AddNotes(node.notes);
  }

  void PrintNodes(const ir::Graph& graph) {
    for (const ir::Node& node : graph.nodes) {
      IsWithBlock(node) ? PrintMode(node) : PrintAssignment(node);
      PrintDeletions(&node);
    }
  }

  void PrintDeletions(const ir::Node* node) {
    if (const auto found = last_uses_.find(node); found != last_uses_.end()) {
      Emit({"del " + Join(found->second, ", ")});
    }
  }

  void PrintOrigin(const ir::Node& node) {
    const std::string module = Printable(node.module_path);
    const std::string source = Printable(node.source);
    std::string origin =
        module.empty() || source.empty() ? module + source : Format("{} ({})", module, source);
    if (origin != origin_ && origin.find_first_not_of("# ") != origin.npos) {
      Emit({"# " + origin});
    }
    origin_ = std::move(origin);
  }

  const ir::Graph& BodyOf(const ir::Node& mode) const { return function_.graphs[BlockOf(mode)]; }

  // Whether each of the block's outputs is in the variable of its result.
  bool SharesResults(const ir::Node& mode) const {
    return std::ranges::equal(mode.outputs, BodyOf(mode).results, [&](auto output, auto& result) {
      return output && variables_.Of(*output) == variables_.Of(result.value);
    });
  }

  void RecordMode(const ir::Node& mode) {
    Record record = RecordOf(mode);
    for (const std::optional<ir::ValueId> output : mode.outputs) {
      if (output) {
        record.AddPairs("output", {{variables_.Of(*output), function_.values[*output].name}});
      }
    }
    weights_.Put(subject::kNode, Format("with.{}", modes_++), record);
  }

  // A block that is the only statement in another is printed in the same `with`.
  void PrintMode(const ir::Node& outermost) {
    const ir::Node* mode = &outermost;
    Code header = ContextCode(*mode);
    RecordMode(*mode);
    std::vector<const ir::Node*> joined;
    while (BodyOf(*mode).nodes.size() == 1 && IsWithBlock(BodyOf(*mode).nodes[0]) &&
           SharesResults(*mode)) {
      mode = joined.emplace_back(BodyOf(*mode).nodes.data());
      header = ContextCode(*mode).Between(OneLine(header) + ", ");
      RecordMode(*mode);
    }
    Emit(std::move(header).Between("with ", ":"));
    indent_ += kIndentWidth;
    const size_t start = code_.size();
    const ir::Graph& body = BodyOf(*mode);
    PrintNodes(body);
    for (size_t i = 0; i < std::min(mode->outputs.size(), body.results.size()); ++i) {
      const std::string& result = variables_.Of(body.results[i].value);
      if (mode->outputs[i] && variables_.Of(*mode->outputs[i]) != result) {
        Emit({Format("{} = {}", variables_.Of(*mode->outputs[i]), result)});
      }
    }
    if (code_.size() == start) {
      Emit({"pass"});
    }
    indent_ -= kIndentWidth;
    std::ranges::for_each(joined, [&](const ir::Node* inner) { PrintDeletions(inner); });
  }

  Code PrintRegion(ir::GraphId region, const std::string& hint, bool bare) {
    const ir::Graph& graph = function_.graphs[region];
    const std::string name = variables_.Claim(hint);
    Code header{Format("def {}(", name), {}, "):"};
    for (const ir::ValueId input : graph.inputs) {
      header.items.push_back({Declare(input).Text()});
    }
    EmitBlankLine();
    Emit(header);
    indent_ += kIndentWidth;
    origin_.clear();
    PrintNodes(graph);
    Code results{"(", {}, ")", true};
    for (const ir::Result& result : graph.results) {
      results.items.push_back({variables_.Of(result.value)});
    }
    Emit((bare && results.items.size() == 1 ? Code(results.items[0]) : results).Between("return "));
    indent_ -= kIndentWidth;
    origin_.clear();
    EmitBlankLine();
    return {name};
  }

  void PrintAssignment(const ir::Node& node) {
    const auto variable = [&](ir::ValueId id) { return variables_.Of(id); };
    auto [value, unpack] =
        ExactCall(function_, node, variable, std::bind_front(&BodyPrinter::PrintRegion, this));
    std::vector<Target> targets;
    std::string place;
    for (const std::optional<ir::ValueId> output : node.outputs) {
      targets.push_back(output ? Declare(*output) : Target{"_"});
      place = place.empty() && output ? targets.back().variable : place;
    }
    weights_.Put(subject::kNode, place.empty() ? Format("call.{}", nameless_++) : place,
                 RecordOf(node));
    PrintOrigin(node);
    code_ += AssignmentLines(targets, unpack, std::move(value), indent_);
  }

  const ir::Function& function_;
  const ir::State& state_;
  Variables& variables_;
  SubstituteWriter& substitutes_;
  WeightsWriter& weights_;
  LastUses last_uses_;
  std::string code_;
  std::string origin_;  // The comment in force.
  size_t indent_ = kBodyIndent;
  size_t modes_ = 0;
  size_t nameless_ = 0;
};

}  // namespace

std::string PrintBody(const ir::Function& function, const ir::State& state, Variables& variables,
                      SubstituteWriter& substitutes, WeightsWriter& weights) {
  return BodyPrinter(function, state, variables, substitutes, weights).Run();
}

}  // namespace gconv::readable::aten
