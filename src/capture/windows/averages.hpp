// Sums by operator, by the rules of torch.profiler's key_averages().
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "capture/windows/timeline.hpp"

namespace stepscope {

struct Average {
  std::string name;    // all steps' marks are "ProfilerStep*"
  std::string shapes;  // JSON; empty unless grouped by them
  std::uint8_t flags = 0;
  bool top_level = true;  // whether its first call was
  Nanos first_ns = 0;
  std::int64_t calls = 0;
  Nanos host_ns = 0;
  Nanos self_host_ns = 0;
  Nanos device_ns = 0;
  Nanos self_device_ns = 0;
  std::int64_t host_bytes = 0;
  std::int64_t self_host_bytes = 0;
  std::int64_t device_bytes = 0;
  std::int64_t self_device_bytes = 0;
};

class Averages {
 public:
  explicit Averages(bool by_shapes) : by_shapes_(by_shapes) {}

  void add(const Timeline& timeline);

  // In the order of their first calls.
  std::vector<Average> rows() const;

 private:
  class TrackWalk;

  Average& row(std::string_view name, std::string_view shapes, std::uint8_t flags);
  void add_loose_allocations(const Timeline& timeline, const std::vector<bool>& claimed);

  bool by_shapes_;
  std::map<std::tuple<std::string, std::string, int>, Average> rows_;
};

}  // namespace stepscope
