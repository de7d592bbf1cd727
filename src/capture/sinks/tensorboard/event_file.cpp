#include "capture/sinks/tensorboard/event_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/host.hpp"
#include "base/text.hpp"
#include "capture/sinks/tensorboard/event_records.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

constexpr std::string_view kEventFilePrefix = "events.out.tfevents.";

// TensorBoard reads a folder's files by name, so ours must come after every earlier one, also
// within one second and from a host whose clock is behind.
std::int64_t next_second(const fs::path& dir) {
  std::int64_t second = wall_ns() / kSecond;
  for (const fs::path& path : list_folder(dir)) {
    const std::string name = path.filename();
    if (!name.starts_with(kEventFilePrefix)) continue;
    const auto fields = split(std::string_view(name).substr(kEventFilePrefix.size()), '.');
    second =
        std::max(second, std::int64_t{parse_integer<std::uint32_t>(fields[0]).value_or(0)} + 1);
  }
  return second;
}

}  // namespace

void EventFile::create() {
  std::error_code error;
  fs::create_directories(dir_, error);
  if (error) throw_file_error("create", dir_, error.value());
  file_ = File::create(dir_ / fmt::format("{}{:010}.{}.{}.0", kEventFilePrefix, next_second(dir_),
                                          host_name(), ::getpid()));
  size_ = 0;
}

void EventFile::append(std::string_view records) {
  if (file_ && file_->is_deleted()) {
    const std::string path = std::exchange(file_, std::nullopt)->path();
    throw Error(fmt::format("{} was deleted", path));
  }
  if (!file_) create();
  if (size_ == 0) {
    std::string version;
    append_version(version, wall_ns());
    file_->write_at(0, version.data(), version.size());
    size_ = version.size();
  }
  file_->write_at(size_, records.data(), records.size());
  size_ += records.size();
}

}  // namespace stepscope
