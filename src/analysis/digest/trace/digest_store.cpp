#include "analysis/digest/trace/digest_store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>

#include "analysis/digest/trace/digest_codec.hpp"
#include "base/host.hpp"
#include "base/output_file.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

constexpr std::size_t kHashDigits = 16;

// Should another build hash differently, the trace is only read again.
std::string hash_of(std::string_view bytes) {
  return fmt::format("{:0{}x}", std::hash<std::string_view>{}(bytes), kHashDigits);
}

std::string bytes_at(const File& file, std::size_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(file.read_at(offset, bytes.data(), size));
  return bytes;
}

// By its mode, which root could override and should not.
bool is_marked_read_only(const fs::path& folder) {
  struct stat status {};
  return ::stat(folder.c_str(), &status) == 0 &&
         (status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

StoredDigest::StoredDigest(fs::path trace) : trace_(std::move(trace)) {
  constexpr std::size_t kSampleBytes = 4096;
  const File file(trace_, O_RDONLY);
  struct stat status {};
  if (::fstat(file.descriptor(), &status) != 0) throw_file_error("inspect", trace_, errno);
  const auto size = static_cast<std::size_t>(status.st_size);
  const std::string ends = bytes_at(file, 0, kSampleBytes) +
                           bytes_at(file, size - std::min(size, kSampleBytes), kSampleBytes);
  stamp_ = fmt::format("stepscope digest {} by {} of {} bytes at {}.{:09} with ends {}\n",
                       kDigestVersion, STEPSCOPE_VERSION, size, status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec, hash_of(ends));
}

std::optional<TraceDigest> StoredDigest::load() const {
  if (auto digest = load_from(beside_trace())) return digest;
  const auto cached = in_cache();
  return cached ? load_from(*cached) : std::nullopt;
}

// The warnings are stored without the trace's path, since the next reader may spell it differently.
std::optional<TraceDigest> StoredDigest::load_from(const fs::path& file) const {
  if (!path_exists(file)) return std::nullopt;
  std::string bytes;
  try {
    const File stored(file, O_RDONLY);
    if (bytes_at(stored, 0, stamp_.size()) != stamp_) return std::nullopt;
    bytes = bytes_at(stored, stamp_.size(), stored.size());
  } catch (const Error&) {
    return std::nullopt;
  }
  const auto body = std::string_view(bytes).substr(std::min(kHashDigits, bytes.size()));
  if (!bytes.starts_with(hash_of(body))) return std::nullopt;
  auto digest = decode_digest(body);
  if (!digest) return std::nullopt;
  for (Warning& warning : digest->warnings) warning.file = trace_;
  return digest;
}

void StoredDigest::store(TraceDigest digest) const {
  for (Warning& warning : digest.warnings) warning.file.clear();
  const std::string body = encode_digest(digest);
  const auto write_to = [&](const fs::path& file) {
    write_file(
        file, [&](Output& output) { output.write(stamp_ + hash_of(body) + body); },
        IfExists::kReplaceIt);
  };
  try {
    if (is_marked_read_only(absolute_path(trace_).parent_path()))
      throw_file_error("create", beside_trace(), EACCES);
    write_to(beside_trace());
  } catch (const Error&) {
    const auto cached = in_cache();
    if (!cached) throw;
    write_to(*cached);
  }
}

fs::path StoredDigest::beside_trace() const {
  return trace_.parent_path() / ".stepscope-digests" / (trace_.filename() += ".digest");
}

std::optional<fs::path> StoredDigest::in_cache() const {
  const auto cache = cache_folder();
  if (!cache) return std::nullopt;
  std::error_code error;
  return *cache / "digests" / (hash_of(fs::canonical(trace_, error).string()) + ".digest");
}

}  // namespace stepscope
