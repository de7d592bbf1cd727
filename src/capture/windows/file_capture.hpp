#pragma once

#include <map>
#include <string>
#include <vector>

#include "capture/windows/engine.hpp"

namespace stepscope {

// A trace that another profiler has written, or will have.
struct ForeignTrace {
  fs::path path;
  // A temporary folder that holds it. It is deleted as early as can be.
  fs::path to_delete = {};
  // Makes the file. It is run when the trace is first read, so never on the training thread
  // unless that asks.
  std::vector<std::string> command = {};
  std::optional<std::int64_t> open_step = {};  // whose mark begins the tail
  Tail tail = Tail::kKeep;
  // Of the users' ranges that the file misspells, by their external id.
  std::map<std::int64_t, std::string> true_names = {};
};

// Throws Error.
std::shared_ptr<const Capture> make_file_capture(ForeignTrace trace);

}  // namespace stepscope
