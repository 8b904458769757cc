#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converters/readable/aten/data.h"
#include "converters/readable/aten/support.h"
#include "converters/readable/aten/variables.h"
#include "converters/readable/file/weights_file.h"

// A model's own classes are never imported. Its results come in substitutes with the same fields,
// which the support code defines and a record describes.

namespace gconv::readable::aten {

class SubstituteWriter {
 public:
  SubstituteWriter(Variables& variables, WeightsWriter& weights)
      : variables_(variables), weights_(weights) {}

  // A call of the collection's substitute, or nothing if it is of a built-in class.
  std::optional<Code> Construct(const ir::Collection& collection, const CustomPrinter& custom);

  const std::vector<SupportDefinition>& definitions() const { return definitions_; }

 private:
  std::string Define(const ir::Collection& collection, const std::string& outline);

  Variables& variables_;
  WeightsWriter& weights_;
  std::map<std::string, std::string> identifiers_;  // By outline.
  std::vector<SupportDefinition> definitions_;
};

class SubstituteReader {
 public:
  explicit SubstituteReader(WeightsReader& weights) : weights_(weights) {}

  // Nothing, unless `identifier` is a substitute's. Wrong arguments throw SourceError.
  std::optional<ir::Datum> Construct(const std::string& identifier, const ir::Node& call,
                                     size_t offset);

 private:
  WeightsReader& weights_;
  std::map<std::string, ir::Datum> outlines_;
};

}  // namespace gconv::readable::aten
