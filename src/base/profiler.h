#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace gconv {

struct ProfileEvent {
  std::string category;
  std::string name;
  double start_us;  // Since StartProfiling.
  double duration_us;
  int thread;
};

// Profiling is off by default, and applies to the whole process.
void StartProfiling();
std::vector<ProfileEvent> StopProfiling();
bool IsProfiling();

// Records work that a device did, as if on a thread numbered 0.
void RecordDeviceSpan(std::string_view category, std::string_view name,
                      std::chrono::steady_clock::time_point start,
                      std::chrono::steady_clock::time_point end);

// Records its own lifetime while profiling is on. The strings must outlive it.
class ProfileSpan {
 public:
  ProfileSpan(std::string_view category, std::string_view name);
  ProfileSpan(const ProfileSpan&) = delete;
  ProfileSpan& operator=(const ProfileSpan&) = delete;
  ~ProfileSpan();

 private:
  std::string_view category_;
  std::string_view name_;
  bool active_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace gconv
