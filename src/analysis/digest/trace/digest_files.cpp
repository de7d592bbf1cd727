#include "analysis/digest/trace/digest_files.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "analysis/digest/trace/digest_store.hpp"
#include "analysis/digest/trace/digest_trace.hpp"
#include "base/host.hpp"
#include "base/parallel.hpp"
#include "import/other_formats.hpp"
#include "import/trace_search.hpp"

namespace stepscope {
namespace {

// Each file in progress holds its spans, and each finished one its digest until it is taken.
constexpr int kMostFilesAtOnce = 32;
constexpr std::size_t kFilesInBatch = 512;

std::vector<std::uint64_t> sizes_of(std::span<const TraceSource> files) {
  std::vector<std::uint64_t> sizes;
  for (const TraceSource& file : files) {
    std::error_code error;
    const std::uint64_t size = fs::file_size(file.path, error);
    sizes.push_back(error ? 0 : size);
  }
  return sizes;
}

std::vector<std::size_t> largest_first(std::span<const std::uint64_t> sizes) {
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t index) { return sizes[index]; });
  return order;
}

FileDigest digest_file(const TraceSource& file, bool store, const ReadOptions& options) {
  FileDigest result;
  try {
    const StoredDigest stored(file.path);
    result.digest = stored.load();
    result.reused = result.digest.has_value();
    if (result.reused) return result;
    const TraceDigest& digest = result.digest.emplace(digest_trace(file.path, options));
    if (store) stored.store(digest);
  } catch (const OtherFormat& error) {
    result.error = error.what();
    result.is_other_file =
        !file.named && file.path.filename().string().find(".json") == std::string::npos;
  } catch (const NotATrace& error) {
    result.error = error.what();
    result.is_other_file = !file.named && !is_named_as_trace(file.path);
  } catch (const Error& error) {
    result.error = error.what();
  }
  return result;
}

class DigestPool {
 public:
  DigestPool(const DigestOptions& options, std::uint64_t total_bytes)
      : options_(options),
        cores_(options.threads > 0 ? options.threads : usable_cores()),
        total_(total_bytes) {}

  std::vector<FileDigest> run(std::span<const TraceSource> files,
                              std::span<const std::uint64_t> sizes) {
    const std::vector<std::size_t> order = largest_first(sizes);
    const double bytes = std::accumulate(sizes.begin(), sizes.end(), 1.0);
    std::vector<FileDigest> results(files.size());
    for_each_index(order.size(), std::min(cores_, kMostFilesAtOnce), [&](std::size_t turn) {
      const std::size_t index = order[turn];
      results[index] = read(files[index], sizes[index], static_cast<double>(sizes[index]) / bytes);
    });
    return results;
  }

 private:
  // A file gets the share of the cores that it has of the bytes, so that all end together.
  FileDigest read(const TraceSource& file, std::uint64_t size, double share) {
    std::uint64_t told = 0;
    const auto advance_to = [&](std::uint64_t position, std::uint64_t /*size*/) {
      if (!options_.progress) return;
      position = std::min(position, size);
      const std::scoped_lock lock(mutex_);
      done_ += position - std::exchange(told, position);
      options_.progress(done_, total_);
    };
    const int threads = static_cast<int>(share * cores_ + 0.75);
    FileDigest result = digest_file(file, options_.store,
                                    {.threads = std::max(threads, 1), .progress = advance_to});
    advance_to(size, size);
    return result;
  }

  const DigestOptions& options_;
  int cores_;
  std::uint64_t total_;
  std::mutex mutex_;
  std::uint64_t done_ = 0;
};

}  // namespace

void digest_files(std::span<const TraceSource> files, const DigestOptions& options,
                  const std::function<void(std::size_t, FileDigest)>& take) {
  const std::vector<std::uint64_t> sizes = sizes_of(files);
  DigestPool pool(options, std::reduce(sizes.begin(), sizes.end()));
  for (std::size_t first = 0; first < files.size(); first += kFilesInBatch) {
    const std::size_t count = std::min(kFilesInBatch, files.size() - first);
    auto results = pool.run(files.subspan(first, count), std::span(sizes).subspan(first, count));
    for (std::size_t i = 0; i < count; ++i) take(first + i, std::move(results[i]));
  }
}

std::vector<TraceSource> share_of_files(std::span<const TraceSource> files, int task, int tasks) {
  const std::vector<std::uint64_t> sizes = sizes_of(files);
  std::vector<std::uint64_t> loads(std::min(files.size(), static_cast<std::size_t>(tasks)));
  std::vector<TraceSource> share;
  for (const std::size_t index : largest_first(sizes)) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += sizes[index] + 1;
    if (lightest - loads.begin() == task) share.push_back(files[index]);
  }
  return share;
}

}  // namespace stepscope
