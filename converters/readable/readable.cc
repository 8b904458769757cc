#include "converters/readable/readable.h"

#include <algorithm>
#include <system_error>
#include <vector>

#include "base/text.h"
#include "converters/readable/aten/builder.h"
#include "converters/readable/aten/operators.h"
#include "converters/readable/aten/printer.h"
#include "converters/readable/aten/state_tables.h"
#include "converters/readable/aten/tree_builder.h"
#include "converters/readable/aten/tree_printer.h"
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

// Of flat code, and of classes.
constexpr int64_t kFlatVersion = 1;
constexpr int64_t kFormatVersion = 2;
// The subject of the metadata that holds the flat code, for a file of classes.
constexpr std::string_view kFlatSubject = "flat";

constexpr std::string_view kPyTorchDialect = "pytorch";

// The first lines of every file. Without the `noqa`, the linter would take the shapes in
// annotations for Python types.
constexpr std::string_view kHeading =
    R"("""A model as plain PyTorch, written by gconv. Call load() to get it with its weights."""

# You may edit the model: `gconv convert` reads it back, and never runs this file.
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
std::string FileText(const Sections& code, int64_t version, std::string_view weights,
                     std::string_view ending) {
  const std::string_view gap = code.compile_settings.empty() ? "" : "\n\n";
  return Format(
      "{}{}\n\n{}\n{} = {}\n{} = {}\n{}{}{}\n\n{}\n\n"
      "# The rest is support code, which gconv expects to find as it wrote it.{}{}",
      kHeading, code.lint_exemptions, code.imports, kFormatSetting, version, kWeightsSetting,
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

int64_t ReadVersion(const Expression& setting) {
  const int64_t version = ReadInteger(setting).value_or(0);
  if (version < 1) {
    FailAt(setting.offset, "expected the number of a version");
  }
  if (version > kFormatVersion) {
    Fail(ErrorCode::kUnsupported,
         "this is version {} of the readable form, and this gconv reads up to {}. Update gconv.",
         version, kFormatVersion);
  }
  return version;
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

[[noreturn]] void FailAsEdited(ir::Module& /*module*/) {
  Fail(ErrorCode::kUnsupported, "this model has no readable form: its code would mean another");
}

// The module that the flat code in `model` means. `source` has its settings.
ir::Module BuildFlat(const SourceFile& source, Tokens model, WeightsReader& weights,
                     const Annotator& annotate) {
  const Record record = weights.Take(subject::kModule, "");
  ir::Module module{.notes = record.GetNotes(), .producers = record.GetPairs("producer")};
  if (const std::optional<Tokens> settings = source.Find(kCompileSetting)) {
    module.compile_settings = aten::ReadCompileSettings(ParseSetting(*settings));
  }
  if (record.Get("dialect") == kPyTorchDialect) {
    aten::ReadState(weights, module);
    ir::Verify(module);  // Building the graph reads some of the tensors.
    AddPyTorchGraph(model, record, weights, annotate, module);
  } else {
    onnx::AddFunctions(ParseModel(model), record.Get("fingerprint"), weights, annotate, module);
  }
  return module;
}

// Classes leave out much that is no part of the model's meaning, such as its values' names. So the
// weights file has the flat code too, and that is the module if the classes mean the same.
// `suspects` gets the layers at which they do not.
ir::Module BuildTree(const SourceFile& source, WeightsReader& weights, const Annotator& annotate,
                     std::set<std::string>& suspects) {
  const std::string_view text = weights.TakeText(kFlatSubject, "");
  WeightsReader used = weights;
  ir::Module stored;
  Class flat;
  try {
    const SourceFile flat_source(text);
    stored = BuildFlat(source, flat_source.Get(kModelClass), used,
                       [](ir::Module&) { FailDamaged(kFlatSubject); });
    flat = aten::IsFromPyTorch(stored) ? Class() : ParseModel(flat_source.Get(kModelClass));
  } catch (const SourceError&) {
    FailDamaged(kFlatSubject);
  }
  if (stored.functions.empty()) {
    FailDamaged(kFlatSubject);
  }
  if (!aten::IsFromPyTorch(stored)) {
    return onnx::ReadTree(source, stored, flat, text.size(), used, weights, annotate)
        .value_or(stored);
  }
  std::optional<aten::Edited> edited = aten::ReadTree(source, stored, text.size(), weights);
  if (!edited) {
    return stored;
  }
  suspects.merge(edited->suspects);
  annotate(edited->module);
  return std::move(edited->module);
}

ir::Module Build(const SourceFile& source, WeightsReader& weights, const Annotator& annotate,
                 std::set<std::string>& suspects) {
  if (const std::optional<Tokens> statement = source.Find(kCompileSetting)) {
    aten::ReadCompileSettings(ParseSetting(*statement));  // An error in them is the code's.
  }
  if (ReadVersion(ParseSetting(source.Get(kFormatSetting))) != kFlatVersion) {
    return BuildTree(source, weights, annotate, suspects);
  }
  if (source.Classes().size() > 1) {
    FailAt(source.Classes()[0][0].offset, "flat code has no class but Model");
  }
  return BuildFlat(source, source.Get(kModelClass), weights, annotate);
}

// A model's code, and the weights file that goes with it.
struct Draft {
  Sections code;
  int64_t version;
  WeightsWriter weights;
  bool is_pytorch;

  bool has_weights_file() const { return !weights.contents().tensors.empty() || !is_pytorch; }
};

// Completes the weights file, and makes sure that the code can be read back. A model can be sound
// as IR and yet make no sense as code, as when it refers to an attribute it never declares.
void FinishAndCheck(Draft& draft, const std::string& ending, std::set<std::string>& suspects) {
  const std::string metadata = draft.has_weights_file() ? "" : MetadataStatement({});
  const std::string text = FileText(draft.code, draft.version, "None", metadata + ending);
  try {
    const SourceFile source(text);
    Record entries;
    for (const std::string& entry : source.Entries()) {
      entries.Add("statement", entry);
    }
    draft.weights.Put(subject::kSupport, "", entries);
    WeightsReader reader(draft.weights.contents());
    Build(source, reader, FailAsEdited, suspects);
  } catch (const SourceError& error) {
    Fail(ErrorCode::kUnsupported, "this model has no readable form: its code would fail at {}",
         error.Describe(text));
  }
}

// Returns nothing if the module has no classes that mean the same. A layer of torch.nn that did not
// do what gconv expects of it is printed again as a class of its own.
std::optional<Draft> DraftTree(const ir::Module& module, const Draft& flat) {
  std::set<std::string> distrusted;
  for (size_t known = SIZE_MAX; !module.functions.empty() && known != distrusted.size();) {
    known = distrusted.size();
    try {
      Draft tree{.version = kFormatVersion, .weights = flat.weights, .is_pytorch = flat.is_pytorch};
      tree.weights.PutText(kFlatSubject, "", flat.code.model);
      tree.code =
          flat.is_pytorch
              ? aten::PrintTree(module, distrusted, tree.weights)
              : onnx::PrintTree(module, ParseModel(SourceFile(flat.code.model).Get(kModelClass)),
                                tree.weights);
      FinishAndCheck(tree, "", distrusted);
      return tree;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported && error.code() != ErrorCode::kBadFile) {
        throw;
      }
    }
  }
  return std::nullopt;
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
    ReadVersion(ParseSetting(source.Get(kFormatSetting)));
    const Expression name = ParseSetting(source.Get(kWeightsSetting));
    const safetensors::Contents contents =
        name.IsName("None") ? ReadMetadata(ParseSetting(source.Get(kMetadataSetting)))
                            : OpenSafetensors(name, path.parent_path());
    WeightsReader weights(contents);
    source.Get(kModelClass);  // Its absence says more than any statement that is out of place.
    source.Check(weights.Take(subject::kSupport, "").GetAll("statement"));
    std::set<std::string> suspects;
    return Build(source, weights, annotate, suspects);
  } catch (const SourceError& error) {
    Fail(ErrorCode::kBadFile, "{}", error.Describe(text));
  }
}

void Write(const ir::Module& source, const fs::path& path, const LossHandler& on_loss, Style style,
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
  Sections code =
      from_pytorch ? aten::Print(module, appendix, on_loss, weights) : onnx::Print(module, weights);
  Draft flat{std::move(code), kFlatVersion, std::move(weights), from_pytorch};
  const std::optional<Draft> tree =
      style == Style::kClasses ? DraftTree(source, flat) : std::nullopt;
  std::string ending = appendix.empty() ? "" : Format("\n\n{}", appendix);
  if (!tree) {
    std::set<std::string> suspects;
    FinishAndCheck(flat, ending, suspects);
  }

  const Draft& draft = tree ? *tree : flat;
  std::string weights_name = "None";
  if (draft.has_weights_file()) {
    weights_name = StringLiteral(side_files.Add(path, path.stem().string(), kWeightsExtension,
                                                safetensors::Encode(draft.weights.contents())));
  } else {
    ending.insert(0, MetadataStatement(draft.weights.contents().metadata));
  }
  const std::string text = FileText(draft.code, draft.version, weights_name, ending);
  CheckReplaceable(path);
  const Storage content(AsBytes(text), nullptr);
  side_files.CommitWith(path, {&content, 1});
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
