#pragma once

#include <cstdint>
#include <optional>

namespace stepscope {

class Session;

// The settings of the DataLoader that feeds the steps.
struct LoaderInfo {
  std::int64_t workers = 0;
  std::optional<std::int64_t> batch_size;
  bool persistent_workers = false;
  bool pin_memory = false;
  bool iterable = false;  // Its data set is an IterableDataset.

  bool operator==(const LoaderInfo&) const = default;
};

void write_loader_facts(Session& session, const LoaderInfo& loader);

}  // namespace stepscope
