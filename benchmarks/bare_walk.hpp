#pragma once

#include <memory>

#include "base/files.hpp"

namespace stepscope {

// The yardstick: simdjson's On-Demand parser reads the fields of TraceEvent from a plain file that
// it holds whole, and does nothing with them. It takes files of up to 4 GiB, and throws on others.
class BareWalk {
 public:
  explicit BareWalk(const fs::path& path);
  BareWalk(const BareWalk&) = delete;
  BareWalk& operator=(const BareWalk&) = delete;
  ~BareWalk();

  // Returns a sum of all that it read. From the second call on it allocates nothing.
  double walk();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stepscope
