#include "reports/rendering.h"
#include "reports/reports.h"

namespace gconv::reports {

std::string ChromeTrace(std::span<const ProfileEvent> events) {
  Json rows = Json::array();
  for (const ProfileEvent& event : events) {
    rows.push_back({{"name", event.name},
                    {"cat", event.category},
                    {"ph", "X"},
                    {"ts", event.start_us},
                    {"dur", event.duration_us},
                    {"pid", 1},
                    {"tid", event.thread}});
  }
  return JsonText({{"traceEvents", rows}});
}

}  // namespace gconv::reports
