#include "converters/readable/readable.h"

#include <algorithm>
#include <system_error>
#include <vector>

#include "base/text.h"
#include "converters/readable/aten/builder.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/aten/printer.h"
#include "converters/readable/aten/state_tables.h"
#include "converters/readable/aten/variants.h"
#include "converters/readable/file/digest.h"
#include "converters/readable/file/fingerprint.h"
#include "converters/readable/file/source_file.h"
#include "converters/readable/file/weights_file.h"
#include "converters/readable/onnx/builder.h"
#include "converters/readable/onnx/printer.h"
#include "converters/readable/syntax/literals.h"
#include "converters/readable/syntax/source_error.h"
#include "files/foreign_files.h"
#include "files/input_file.h"
#include "ir/methods.h"
#include "ir/pytorch.h"
#include "ir/verify.h"

namespace gconv::readable {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kFormatVersion = 1;

constexpr std::string_view kPyTorchDialect = "pytorch";

// The first lines of every file. Without the `noqa`, the linter would take the shapes in
// annotations for Python types.
constexpr std::string_view kHeading =
    R"("""A model as plain PyTorch, written by gconv. Call load() to get it with its weights.

You may edit the methods of Model: `gconv convert` reads them back, and never runs this file.
"""

# ruff: noqa: F722, F821, RUF100, UP037)";

constexpr std::string_view kSignature = "A model as plain PyTorch, written by gconv.";
static_assert(kHeading.find(kSignature) != kHeading.npos);

// The metadata of a model that has no weights file to hold it.
std::string MetadataStatement(const ir::Properties& metadata) {
  std::string text = Format("\n\n{} = {{\n", kMetadataSetting);
  for (const auto& [key, value] : metadata) {
    if (key != "format") {
      text += Format("    {}: {},\n", StringLiteral(key), StringLiteral(value));
    }
  }
  return text + "}\n";
}

// `weights` is an expression. `ending` is what follows the support code.
std::string FileText(const Sections& code, std::string_view weights, std::string_view ending) {
  const std::string_view gap = code.compile_settings.empty() ? "" : "\n\n";
  return Format(
      "{}{}\n\n{}\n{} = {}\n{} = {}\n{}{}{}\n\n{}\n\n"
      "# The rest is support code, which gconv expects to find as it wrote it.{}{}",
      kHeading, code.lint_exemptions, code.imports, kFormatSetting, kFormatVersion, kWeightsSetting,
      weights, code.preamble, gap, code.compile_settings, code.model, code.support.substr(1),
      ending);
}

// A .py file that gconv did not write is likely the only copy of someone's work.
void CheckReplaceable(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) {
    return;
  }
  const Storage start = Prefix(OpenFile(path), kRecognizableStart);
  const std::string_view text = AsText(start.bytes());
  const bool ours = text.find(kSignature) != text.npos &&
                    text.find(Format("\n{} = ", kFormatSetting)) != text.npos;
  if (!ours && !text.empty()) {
    Fail(ErrorCode::kInvalidInput,
         "cannot overwrite {}: gconv did not write it. Choose another name, or remove it first.",
         Escape(path.string()));
  }
}

void CheckVersion(const Expression& setting) {
  const int64_t version = ReadInteger(setting).value_or(0);
  if (version < 1) {
    FailAt(setting.offset, "expected the number of a version");
  }
  if (version > kFormatVersion) {
    Fail(ErrorCode::kUnsupported,
         "this is version {} of the readable form, and this gconv reads up to {}. Update gconv.",
         version, kFormatVersion);
  }
}

safetensors::Contents ReadMetadata(const Expression& setting) {
  const std::vector<Expression>& items = setting.items;
  if (setting.form != Form::kDict ||
      std::ranges::count(items, Form::kString, &Expression::form) != std::ssize(items)) {
    FailAt(setting.offset, "expected a dict of strings");
  }
  safetensors::Contents contents;
  for (size_t i = 0; i < items.size(); i += 2) {
    contents.metadata.emplace_back(items[i].text, items[i + 1].text);
  }
  return contents;
}

void AddPyTorchGraph(Tokens model, const Record& record, WeightsReader& weights,
                     const Annotator& annotate, ir::Module& module) {
  const bool has_graph =
      Digest(model) != Digest(SourceFile(aten::kModelWithoutGraph).Get(kModelClass));
  const size_t code_size = model.back().offset - model.front().offset;
  const bool edited =
      has_graph && aten::AddMethods(ParseModel(model), code_size, record, weights, module);
  aten::RestoreMethodNames(module);
  ir::Verify(module);
  if (edited) {
    annotate(module);
  }
}

ir::Module Build(const SourceFile& source, WeightsReader& weights, const Annotator& annotate) {
  const Record record = weights.Take(subject::kModule, "");
  const std::string fingerprint = record.Get("fingerprint");
  ir::Module module{.notes = record.GetNotes(), .producers = record.GetPairs("producer")};
  if (const std::optional<Tokens> settings = source.Find(kCompileSetting)) {
    module.compile_settings = aten::ReadCompileSettings(ParseSetting(*settings));
  }
  if (record.Get("dialect") == kPyTorchDialect) {
    aten::ReadState(weights, module);
    ir::Verify(module);  // Building the graph reads some of the tensors.
    AddPyTorchGraph(source.Get(kModelClass), record, weights, annotate, module);
  } else {
    onnx::AddFunctions(ParseModel(source.Get(kModelClass)), fingerprint, weights, annotate, module);
  }
  return module;
}

// Completes `weights` for the code `text`, and makes sure that it can be read back. A model can be
// sound as IR and yet make no sense as code, as when it refers to an attribute it never declares.
void FinishAndCheck(const std::string& text, WeightsWriter& weights) {
  try {
    const SourceFile source(text);
    Record entries;
    for (const std::string& entry : source.Entries()) {
      entries.Add("statement", entry);
    }
    weights.Put(subject::kSupport, "", entries);
    WeightsReader reader(weights.contents());
    Build(source, reader, [](ir::Module&) {
      Fail(ErrorCode::kUnsupported, "this model has no readable form: its code would mean another");
    });
  } catch (const SourceError& error) {
    Fail(ErrorCode::kUnsupported, "this model has no readable form: its code would fail at {}",
         error.Describe(text));
  }
}

}  // namespace

bool Recognizes(Bytes file) {
  constexpr size_t kLongestPreamble = 65536;
  const std::string_view text = AsText(file).substr(0, kLongestPreamble);
  const size_t mark = std::min(text.find(kFormatSetting), text.find("def forward"));
  const auto is_binary = [](char byte) { return static_cast<uint8_t>(byte) < '\t'; };
  return mark != text.npos && std::ranges::none_of(text.substr(0, mark), is_binary);
}

ir::Module Read(const Storage& file, const fs::path& path, const Annotator& annotate) {
  const std::string_view text = AsText(file.bytes());
  try {
    const SourceFile source(text);
    if (!source.Find(kFormatSetting)) {
      ir::Module module;
      const safetensors::Contents empty;
      WeightsReader nothing(empty);
      AddPyTorchGraph(source.SoleDefinition(), {}, nothing, annotate, module);
      return module;
    }
    CheckVersion(ParseSetting(source.Get(kFormatSetting)));
    const Expression name = ParseSetting(source.Get(kWeightsSetting));
    const safetensors::Contents contents =
        name.IsName("None") ? ReadMetadata(ParseSetting(source.Get(kMetadataSetting)))
                            : OpenSafetensors(name, path.parent_path());
    WeightsReader weights(contents);
    source.Check(weights.Take(subject::kSupport, "").GetAll("statement"));
    return Build(source, weights, annotate);
  } catch (const SourceError& error) {
    Fail(ErrorCode::kBadFile, "{}", error.Describe(text));
  }
}

void Write(const ir::Module& source, const fs::path& path, const LossHandler& on_loss,
           std::string_view appendix, SideFiles side_files) {
  if (!IsUtf8(path.filename().string())) {
    Fail(ErrorCode::kInvalidInput, "the name {} is not UTF-8, so Python could not open its weights",
         Quote(path.filename().string()));
  }
  const ir::Module module = aten::WithDistinctMethodNames(source);
  const bool from_pytorch = aten::IsFromPyTorch(module);
  if (!from_pytorch) {
    onnx::CheckSupported(module, on_loss);
  }
  WeightsWriter weights(module.state);
  Record record;
  for (size_t i = 0; ir::HasMethods(module) && i < module.functions.size(); ++i) {
    record.Add("method", module.functions[i].name.name);
  }
  weights.Put(subject::kModule, "",
              record.AddUnlessEmpty("dialect", from_pytorch ? kPyTorchDialect : "")
                  .Add("fingerprint", Fingerprint(module))
                  .AddPairs("producer", module.producers)
                  .AddNotes(module.notes));
  const Sections code =
      from_pytorch ? aten::Print(module, appendix, on_loss, weights) : onnx::Print(module, weights);
  const std::string ending = appendix.empty() ? "" : Format("\n\n{}", appendix);
  const auto write = [&](const std::string& text) {
    CheckReplaceable(path);
    const Storage content(AsBytes(text), nullptr);
    side_files.CommitWith(path, {&content, 1});
  };
  if (from_pytorch && weights.contents().tensors.empty()) {
    FinishAndCheck(FileText(code, "None", MetadataStatement({}) + ending), weights);
    write(FileText(code, "None", MetadataStatement(weights.contents().metadata) + ending));
    return;
  }
  FinishAndCheck(FileText(code, "None", ending), weights);
  const std::string name = side_files.Add(path, path.stem().string(), kWeightsExtension,
                                          safetensors::Encode(weights.contents()));
  write(FileText(code, StringLiteral(name), ending));
}

std::optional<std::string> WhyNotRunnable(const ir::Module& module, const ir::Function& function,
                                          const ir::Node& node) {
  if (!function.signature) {
    return onnx::WhyNotRunnable(module, function, node);
  }
  const bool refused = node.op.domain != ir::kRegionDomain &&
                       aten::CalleeCode(node.op).starts_with(aten::kRefusedOperator);
  return refused ? std::optional<std::string>("generated code may not call it") : std::nullopt;
}

}  // namespace gconv::readable
