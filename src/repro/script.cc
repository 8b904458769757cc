#include "repro/script.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/embedded.h"
#include "base/text.h"
#include "converters/readable/aten/data.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/readable.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/parser.h"
#include "converters/readable/syntax/source_error.h"
#include "converters/safetensors/safetensors.h"
#include "files/foreign_files.h"
#include "files/side_files.h"
#include "ir/pytorch.h"
#include "ir/trim.h"
#include "repro/input_table.h"

namespace gconv::repro {

std::span<const EmbeddedFile> SupportFiles();

namespace {

namespace fs = std::filesystem;
using ir::Datum;
using readable::Code;

constexpr std::string_view kInputsSetting = "INPUTS";
constexpr std::string_view kValuesSetting = "INPUT_VALUES";

// For each parameter of `forward` in order, its argument.
Datum Arguments(const Case& reproduced) {
  const ir::Function& function = *reproduced.module.main();
  std::vector<Datum> positional;
  std::vector<Datum> keywords;
  if (function.signature) {
    for (const ir::Parameter& parameter : function.signature->parameters) {
      (parameter.keyword_only ? keywords : positional).push_back(parameter.tree);
    }
  } else {
    for (const ir::ValueId id : function.body().inputs) {
      const std::string& name = function.values[id].name;
      const bool given = std::ranges::count(reproduced.inputs, name, &Input::name) > 0;
      const bool has_default = FindWeight(function.body(), id) != nullptr;
      (has_default ? keywords : positional).push_back(given ? Datum(id) : Datum());
    }
  }
  positional.insert(positional.end(), keywords.begin(), keywords.end());
  return ir::MakeList(std::move(positional));
}

Code ArgumentCode(const ir::Function& function, const Datum& tree) {
  const readable::aten::CustomPrinter spell = [&](const Datum& part) -> std::optional<Code> {
    if (const auto* id = part.As<ir::ValueId>()) {
      const ir::Value& value = function.values[*id];
      return Code{Format("inputs[{}]{}", readable::StringLiteral(value.name),
                         IsNumber(value.type) ? ".item()" : "")};
    }
    const auto* record = part.As<ir::Collection>();
    if (record != nullptr && record->kind >= ir::CollectionKind::kNamedTuple) {
      const ir::Collection fields{ir::CollectionKind::kDict, "", record->keys, record->items};
      return Code{"with_fields(", {ArgumentCode(function, fields)}, ")"};
    }
    return std::nullopt;
  };
  return readable::aten::DataCode(tree, spell);
}

std::string Appendix(const Case& reproduced, const std::optional<std::string>& values) {
  const ir::Function& function = *reproduced.module.main();
  const std::string_view support = SupportFiles()[0].text;
  return Format(
      "{}{} = {}\nINPUTS_GO_BY_NAME = {}\n\n\n"
      "def arrange(inputs: dict[str, Any]) -> list[Any]:\n{}\n{}",
      Lines(readable::aten::DataCode(ToTable(reproduced.inputs))
                .Between(Format("{} = ", kInputsSetting)),
            0),
      kValuesSetting, values ? readable::StringLiteral(*values) : "None",
      function.signature ? "False" : "True",
      Lines(ArgumentCode(function, Arguments(reproduced)).Between("return "),
            readable::kIndentWidth),
      support.substr(support.find("\nimport argparse")));
}

std::vector<NamedArray> OpenValues(const readable::Expression& setting, const fs::path& folder) {
  return setting.IsName("None") ? std::vector<NamedArray>()
                                : readable::OpenSafetensors(setting, folder).tensors;
}

}  // namespace

void WriteScript(Case reproduced, const fs::path& path) {
  std::error_code error;
  fs::create_directories(fs::absolute(path).parent_path(), error);
  if (error) {
    Fail(ErrorCode::kBadFile, "cannot create {}: {}", Escape(path.parent_path().string()),
         error.message());
  }
  safetensors::Contents real{.metadata = {{"format", "pt"}}};
  for (const Input& input : reproduced.inputs) {
    if (input.values) {
      real.tensors.push_back({input.name, *input.values});
    }
  }
  SideFiles side_files;
  std::optional<std::string> values;
  if (!real.tensors.empty()) {
    values = side_files.Add(path, path.stem().string() + ".inputs", readable::kWeightsExtension,
                            safetensors::Encode(real));
  }
  reproduced.module.examples.clear();
  reproduced.module.compile_settings.clear();
  reproduced.module.kernels.clear();
  reproduced.module.files.clear();
  ir::DropUnusedStorages(reproduced.module);
  const auto on_loss = [](const std::string& what) {
    Fail(ErrorCode::kUnsupported, "a reproducer has no place for {}", what);
  };
  readable::Write(reproduced.module, path, on_loss, readable::Style::kFlat,
                  Appendix(reproduced, values), std::move(side_files));
}

std::optional<std::vector<Input>> ReadInputs(const Storage& file, const fs::path& path) {
  if (!readable::Recognizes(Prefix(file, kRecognizableStart).bytes())) {
    return std::nullopt;
  }
  const std::string_view text = AsText(file.bytes());
  try {
    const std::vector<readable::Token> tokens = readable::Tokenize(text);
    const std::vector<readable::Tokens> statements = readable::SplitStatements(tokens);
    const auto first_word = [](readable::Tokens statement) { return statement[0].text; };
    const auto table = std::ranges::find(statements, kInputsSetting, first_word);
    const auto values = std::ranges::find(statements, kValuesSetting, first_word);
    if (table == statements.end() || values == statements.end()) {
      return std::nullopt;
    }
    const std::vector<NamedArray> stored =
        OpenValues(readable::ParseSetting(*values), path.parent_path());
    return FromTable(readable::aten::ReadData(readable::ParseSetting(*table)), stored);
  } catch (const readable::SourceError& error) {
    Fail(ErrorCode::kBadFile, "{}", error.Describe(text));
  }
}

}  // namespace gconv::repro
