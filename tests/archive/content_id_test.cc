#include "archive/content_id.h"

#include <functional>
#include <set>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "base/parallel.h"
#include "modules.h"

namespace gconv::archive {
namespace {

using Change = std::function<void(ir::Module&)>;

std::string IdAfter(const Change& change) {
  ir::Module module = EveryField();
  change(module);
  return ContentId(module);
}

TEST(ContentId, IsTheSameHoweverTheModuleIsStored) {
  const ir::Module module = StateOf({{"w", Gaussian(DType::kFloat32, 600'000)}});
  const std::string id = ContentId(module);
  EXPECT_EQ(Check(Save(module, true)), id);
  const ThreadLimit limit(1);
  EXPECT_EQ(Check(Save(module, false)), id);
}

TEST(ContentId, IgnoresExtras) {
  const auto drop_extras = [](ir::Module& module) {
    module.notes = {};
    module.producers.clear();
    module.examples.clear();
    module.kernels.clear();
    module.functions[0].body().nodes[0].notes = {};
  };
  EXPECT_EQ(IdAfter(drop_extras), ContentId(EveryField()));
}

TEST(ContentId, IgnoresWhereAnExampleComesAmongTheTensors) {
  const Array weight = RandomBytes(10);
  ir::Module module;
  module.examples.push_back({{{"x", AddTensor(module.state, RandomBytes(20))}}});
  module.state.entries.Add({"w", AddTensor(module.state, weight)});
  EXPECT_EQ(ContentId(module), ContentId(StateOf({{"w", weight}})));
}

TEST(ContentId, ChangesWithEachPartOfTheModel) {
  const std::vector<Change> changes = {
      [](ir::Module&) {},
      [](ir::Module& m) { m.state.storages[ir::StorageId{0}] = RandomBytes(24).data; },
      [](ir::Module& m) { m.state.tensors[ir::TensorId{1}].offset = 0; },
      [](ir::Module& m) { m.state.tensors[ir::TensorId{0}].dtype = DType::kInt32; },
      [](ir::Module& m) { m.state.entries[ir::EntryId{0}].name += "s"; },
      [](ir::Module& m) { m.state.entries[ir::EntryId{1}].tensor = ir::TensorId{0}; },
      [](ir::Module& m) {
        auto& storages = m.state.storages;
        m.state.tensors[ir::TensorId{1}].storage =
            storages.Add(Storage(storages[ir::StorageId{0}]));
      },
      [](ir::Module& m) { m.state.submodules[1].extra_state.emplace(); },
      [](ir::Module& m) { m.functions[0].body().nodes[0].op.name = "sub"; },
      [](ir::Module& m) { m.functions[0].graphs[ir::GraphId{1}].results.clear(); },
      [](ir::Module& m) { m.functions[0].signature->parameters[1].tree = -2.5; },
      [](ir::Module& m) { m.functions[1].attributes[0].value = ir::None(); },
      [](ir::Module& m) { m.compile_settings[0].chain.pop_back(); },
      [](ir::Module& m) { m.files[0].name += "s"; },
      [](ir::Module& m) { m.state.storages[m.files[0].contents] = RandomBytes(4).data; },
  };
  std::set<std::string> ids;
  for (const Change& change : changes) {
    ids.insert(IdAfter(change));
  }
  EXPECT_EQ(ids.size(), changes.size());
}

}  // namespace
}  // namespace gconv::archive
