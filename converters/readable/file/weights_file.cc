#include "converters/readable/file/weights_file.h"

#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/text.h"
#include "converters/readable/file/annotation.h"
#include "converters/readable/syntax/source_error.h"
#include "files/input_file.h"
#include "files/side_files.h"
#include "ir/methods.h"

namespace gconv::readable {
namespace {

constexpr const char* kBytes = ":bytes";
constexpr const char* kValues = ":values";
constexpr const char* kIndices = ":indices";

// The records of `forward` do not name their method.
std::string Key(std::string_view method, std::string_view subject, std::string_view place) {
  const std::string owner = method.empty() || method == ir::kForward ? "" : Format("{}/", method);
  return Format("gconv.{}{}{}{}", owner, subject, place.empty() ? "" : " ", place);
}

// The dtype and shape of a tensor that is not stored as itself.
Array DeclaredArray(const Record& record, const std::string& path) {
  const ir::Type type = RecordedType(record);
  Array array{.dtype = type.dtype};
  for (const ir::Dim& size : type.shape.value_or(std::vector<ir::Dim>(1))) {
    array.shape.push_back(std::holds_alternative<int64_t>(size) ? std::get<int64_t>(size) : -1);
  }
  if (!CheckedElementCount(array.shape)) {
    FailDamaged(path);
  }
  return array;
}

}  // namespace

void FailDamaged(std::string_view what) {
  Fail(ErrorCode::kBadFile, "the weights file is damaged at {}", Quote(what));
}

safetensors::Contents OpenSafetensors(const Expression& setting,
                                      const std::filesystem::path& folder) {
  const std::filesystem::path name = setting.text;
  if (setting.form != Form::kString || name.extension() != kWeightsExtension ||
      setting.text.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    FailAt(setting.offset, "expected the plain name of a {} file in the same folder",
           kWeightsExtension);
  }
  const Storage file = OpenFile(folder / name);
  return WithContext(Escape(setting.text), [&] {
    safetensors::Contents contents = safetensors::Read(file);
    CheckSideFile(name, file);
    return contents;
  });
}

void WeightsWriter::Put(std::string_view subject, std::string_view place, const Record& record) {
  PutText(subject, place, record.Text());
}

void WeightsWriter::PutText(std::string_view subject, std::string_view place, std::string text) {
  if (!text.empty()) {
    contents_.metadata.emplace_back(Key(method_, subject, place), std::move(text));
  }
}

bool IsStoredAsItself(DType dtype) {
  return BitWidth(dtype) >= 8 && KindOf(dtype) != DTypeKind::kComplex &&
         dtype != DType::kFloat4E2M1X2;
}

void WeightsWriter::PutArray(std::string key, Array array) {
  contents_.tensors.push_back({std::move(key), std::move(array)});
}

void WeightsWriter::PutTensor(const std::string& path, ir::TensorId id) {
  const ir::Tensor& tensor = state_.tensors[id];
  Record record;
  record.AddNotes(tensor.notes).AddUnlessEmpty("requires_grad", tensor.requires_grad ? "1" : "");
  if (!tensor.sparse && IsStoredAsItself(tensor.dtype)) {
    contents_.tensors.push_back({path, ToArray(state_, id)});
    Put(subject::kTensor, path, record);
    return;
  }
  Put(subject::kTensor, path,
      record.Add("type", TypeText(ir::TensorType(tensor.dtype, tensor.sizes))));
  if (tensor.sparse) {
    PutTensor(path + kValues, tensor.sparse->values);
    PutTensor(path + kIndices, tensor.sparse->indices);
  } else {
    const Storage bytes = ToArray(state_, id).data;
    contents_.tensors.push_back(
        {path + kBytes, {DType::kUInt8, {static_cast<int64_t>(bytes.size())}, bytes}});
  }
}

WeightsReader::WeightsReader(const safetensors::Contents& contents)
    : metadata_(contents.metadata.begin(), contents.metadata.end()) {
  for (const NamedArray& tensor : contents.tensors) {
    arrays_.emplace(tensor.name, &tensor.array);
  }
}

Record WeightsReader::Take(std::string_view subject, std::string_view place) {
  const std::string_view text = TakeText(subject, place);
  try {
    return text.empty() ? Record() : Record::Parse(text);
  } catch (const SourceError&) {
    FailDamaged(Key(method_, subject, place));
  }
}

std::string_view WeightsReader::TakeText(std::string_view subject, std::string_view place) {
  const auto found = metadata_.extract(Key(method_, subject, place));
  return found ? found.mapped() : "";
}

const Array* WeightsReader::FindArray(std::string_view key) const {
  const auto found = arrays_.find(key);
  return found == arrays_.end() ? nullptr : found->second;
}

bool WeightsReader::HasTensor(const std::string& path) const {
  return arrays_.contains(path) || arrays_.contains(path + kBytes) ||
         arrays_.contains(path + kIndices);
}

ir::TensorId WeightsReader::AddDense(const std::string& path, ir::State& state) {
  const Record record = Take(subject::kTensor, path);
  Array array;
  if (const auto plain = arrays_.find(path); plain != arrays_.end()) {
    array = *plain->second;
  } else if (const auto bytes = arrays_.find(path + kBytes); bytes != arrays_.end()) {
    array = DeclaredArray(record, path);
    array.data = bytes->second->data;
  } else {
    Fail(ErrorCode::kBadFile, "the weights file lacks the tensor {}", Quote(path));
  }
  const ir::TensorId id = AddTensor(state, std::move(array));
  state.tensors[id].requires_grad = record.Get("requires_grad") == "1";
  state.tensors[id].notes = record.GetNotes();
  return id;
}

ir::TensorId WeightsReader::GetTensor(const std::string& path, ir::State& state) {
  if (const auto found = added_.find(path); found != added_.end()) {
    return found->second;
  }
  if (!arrays_.contains(path + kIndices)) {
    return added_[path] = AddDense(path, state);
  }
  const Record record = Take(subject::kTensor, path);
  const Array declared = DeclaredArray(record, path);
  const ir::SparseParts parts{AddDense(path + kValues, state), AddDense(path + kIndices, state)};
  return added_[path] = state.tensors.Add({.dtype = declared.dtype,
                                           .sizes = declared.shape,
                                           .sparse = parts,
                                           .requires_grad = record.Get("requires_grad") == "1",
                                           .notes = record.GetNotes()});
}

}  // namespace gconv::readable
