#include "gconv/trace.h"

#include "api/json.h"
#include "base/profiler.h"
#include "files/output_file.h"

namespace gconv {

void StartTrace() {
  StartProfiling();
}

void SaveTrace(const std::filesystem::path& path) {
  Json events = Json::array();
  for (const ProfileEvent& event : StopProfiling()) {
    events.push_back({{"name", event.name},
                      {"cat", event.category},
                      {"ph", "X"},
                      {"ts", event.start_us},
                      {"dur", event.duration_us},
                      {"pid", 1},
                      {"tid", event.thread}});
  }
  OutputFile file(path);
  file.Append(AsBytes(JsonText({{"traceEvents", events}})));
  file.Commit();
}

}  // namespace gconv
