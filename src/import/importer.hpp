// An importer turns the files of one format into the model's events.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "base/files.hpp"
#include "model/event_sink.hpp"
#include "model/source_info.hpp"
#include "stepscope/error.hpp"

namespace stepscope {

// The file is no profile at all, as opposed to a damaged one.
class NotATrace : public Error {
 public:
  using Error::Error;
};

struct ReadOptions {
  // With more than one, an importer may parse chunks of a large file in parallel. It still delivers
  // events one at a time.
  int threads = 1;
  // Called now and then with the file's bytes on disk that have been read.
  std::function<void(std::uint64_t done, std::uint64_t total)> progress{};
  // A chunk and its index should fit into a core's own cache.
  std::size_t chunk_bytes = std::size_t{256} << 10U;
};

struct Importer {
  static constexpr std::size_t kHeadBytes = 4096;

  // `head` is the file's first kHeadBytes, after gzip.
  bool (*recognises)(std::string_view head);

  // Delivers all events, in memory that does not grow with the file. InputFile reads plain and gzip
  // files alike. Throws Error, possibly after some events.
  model::SourceInfo (*read)(const fs::path& path, model::EventSink& sink,
                            const ReadOptions& options);
};

}  // namespace stepscope
