// The text form of what Inspect reports.

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/text.h"
#include "ir/text.h"
#include "reports/rendering.h"

namespace gconv::reports {
namespace {

// As the arguments of torch.compile, less those at their defaults, and then the wrappers.
std::string SettingsText(const Json& settings) {
  const auto path = settings["module"].get<std::string>();
  std::string text = (path.empty() ? "(root)" : Escape(path)) + ":";
  for (const char* key : {"disabled", "backend", "mode", "options", "fullgraph", "dynamic"}) {
    const Json& value = settings[key];
    const std::string shown = value.dump(-1, ' ', true);
    const bool by_default = shown == "false" && key != std::string_view("dynamic");
    if (!value.empty() && shown != R"("")" && !by_default) {
      text += Format(" {}={}", key, shown);
    }
  }
  for (const Json& wrapper : settings["chain"]) {
    const Json& state = wrapper["state"];
    text += Format("\n{:<13}-> {}{}", "", Escape(wrapper["name"].get<std::string>()),
                   state.empty() ? "" : " " + state.dump(-1, ' ', true));
  }
  return text;
}

// Each name once, however many layers have it, in lines that fit beside the heading.
Json AttributeLines(const Json& paths) {
  constexpr size_t kWidth = 88;
  std::set<std::string> seen;
  std::vector<std::string> lines;
  for (const Json& each : paths) {
    const auto path = each.get<std::string>();
    const std::string name = Escape(path.substr(path.rfind('.') + 1));
    if (!seen.insert(name).second) {
      continue;
    }
    if (lines.empty() || lines.back().size() + name.size() >= kWidth) {
      lines.push_back(name);
    } else {
      lines.back() += " " + name;
    }
  }
  return lines;
}

struct Call {
  Json description;
  std::vector<std::string> modes;  // Empty if one graph serves for both.
};

// Variants that are called alike, but for the training mode, count as one.
std::vector<Call> DistinctCalls(const Json& variants) {
  std::vector<Call> calls;
  for (Json variant : variants) {
    const auto mode = variant["mode"].get<std::string>();
    variant.erase("mode");
    const auto found = std::ranges::find(calls, variant, &Call::description);
    Call& call = found != calls.end() ? *found : calls.emplace_back(Call{std::move(variant), {}});
    if (mode != "any") {
      call.modes.push_back(mode);
    }
  }
  return calls;
}

}  // namespace

std::string InspectionText(const Json& report) {
  std::string text;
  // A heading, with one row beside it and the rest beneath.
  const auto section = [&](std::string_view heading, const Json& items, const auto& row) {
    for (const auto& item : items.items()) {
      text += Format("{:<11}{}\n", std::exchange(heading, ""), row(item.key(), item.value()));
    }
  };
  const auto string = [](const Json& value) { return value.get<std::string>(); };
  const auto port = [&](const std::string&, const Json& value) {
    return Format("{}: {}{}", Escape(string(value["name"])), string(value["type"]),
                  value.value("has_default", false) ? " (has a default)" : "");
  };
  const Json& version = report["format_version"];
  text += Format("format     {}{}, {}\n", string(report["format"]),
                 version.is_null() ? "" : " " + version.dump(), SizeText(report["file_bytes"]));
  if (const Json& base = report["base"]; !base.is_null()) {
    text += Format("base       {}, with content id {}\n", Escape(string(base["file_name"])),
                   string(base["content_id"]));
  }
  section("producer", report["producers"], [&](const std::string& name, const Json& value) {
    return Escape(name + " " + string(value));
  });
  section("opsets", report["opsets"], [](const std::string& domain, const Json& value) {
    return Format("{} {}", Escape(domain), value.dump());
  });
  section("compile", report["compile"],
          [](const std::string&, const Json& settings) { return SettingsText(settings); });
  const auto describe_call = [&](const Json& call) {
    section("call", call["signature"],
            [&](const std::string&, const Json& value) { return string(value); });
    section("inputs", call["inputs"], port);
    section("outputs", call["outputs"], port);
    section("dynamic", call["symbols"], [](const std::string& name, const Json& range) {
      const auto end = [](const Json& value) {
        return value.is_null() ? std::nullopt : std::optional(value.get<int64_t>());
      };
      return ToString(ir::SizeSymbol{name, end(range["min"]), end(range["max"])});
    });
    section("guards", call["guards"],
            [&](const std::string&, const Json& value) { return Escape(string(value)); });
  };
  const Json& methods = report["methods"];
  if (methods.empty()) {
    describe_call(report);
  }
  for (const auto& method : methods.items()) {
    const std::vector<Call> calls = DistinctCalls(method.value());
    for (const auto& [call, modes] : calls) {
      if (methods.size() > 1 || calls.size() > 1 || method.key() != "forward") {
        text += Format("method     {}\n", Escape(method.key()));
      }
      describe_call(call);
      if (!modes.empty()) {
        text += Format("modes      {}\n", Join(modes, ", "));
      }
    }
  }
  section("weights", report["weights"]["bytes_by_dtype"],
          [](const std::string& dtype, const Json& bytes) {
            return Format("{} of {}", SizeText(bytes), dtype);
          });
  section("attributes", AttributeLines(report["attributes"]),
          [&](const std::string&, const Json& line) { return string(line); });
  if (const Json& ratio = report["ratio"]; !ratio.is_null()) {
    text += Format("ratio      {:.1f}%: stored in {}\n", 100 * ratio.get<double>(),
                   SizeText(report["stored_bytes"]));
  }
  section("operators", report["operators"], [](const std::string& name, const Json& count) {
    return Format("{:<6}{}", count.dump(), name);
  });
  if (report["examples"] != 0) {
    text += Format("examples   {}\n", report["examples"].dump());
  }
  section("kernels", report["kernels"], [](const std::string& architecture, const Json& count) {
    return Format("{} for {}", count.dump(), Escape(architecture));
  });
  section("code", report["precompiled"], [&](const std::string&, const Json& piece) {
    const Json& method = piece["method"];
    return Format("{}, {}, for {} and torch {}: {}",
                  method.is_null() ? "unused" : Escape(string(method)), SizeText(piece["bytes"]),
                  Escape(string(piece["architecture"])), Escape(string(piece["torch"])),
                  piece["suits"] == true ? "suits this machine"
                                         : "unsuitable, since " + Escape(string(piece["reason"])));
  });
  section("files", report["files"], [](const std::string& name, const Json& bytes) {
    return Format("{}, {}", name, SizeText(bytes));
  });
  section("metadata", report["metadata"], [&](const std::string& key, const Json& value) {
    return Format("{} = {}", Escape(key), Quote(string(value)));
  });
  return text;
}

}  // namespace gconv::reports
