#include "base/output_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cerrno>

#include "base/clock.hpp"
#include "base/host.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

class Gzip {
 public:
  explicit Gzip(Output::Sink sink) : sink_(std::move(sink)) {
    constexpr int kGzipWindow = 15 + 16;
    if (deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) !=
        Z_OK) {
      throw Error("cannot start compressing: out of memory");
    }
  }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { deflateEnd(&stream_); }

  void write(std::string_view text, int flush = Z_NO_FLUSH) {
    stream_.next_in = reinterpret_cast<const Bytef*>(text.data());
    stream_.avail_in = static_cast<uInt>(text.size());
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(block_.data());
      stream_.avail_out = static_cast<uInt>(block_.size());
      deflate(&stream_, flush);
      sink_({block_.data(), block_.size() - stream_.avail_out});
    } while (stream_.avail_out == 0);
  }

 private:
  Output::Sink sink_;
  z_stream stream_{};
  std::array<char, 1 << 16> block_{};
};

fs::path free_numbered_name(const fs::path& path) {
  for (int number = 1;; ++number) {
    fs::path candidate = with_infix(path, std::to_string(number));
    if (!path_exists(candidate)) return candidate;
  }
}

File create_hidden_file(const fs::path& folder) {
  return File::create(folder / fmt::format(".stepscope-{}-{}.tmp", ::getpid(), monotonic_ns()));
}

File create_nameless_file() {
  File file = create_hidden_file(environment("TMPDIR").value_or("/tmp"));
  ::unlink(file.path().c_str());
  return file;
}

void fill(const File& file, bool compress, const Content& content) {
  std::size_t offset = 0;
  Output::Sink sink = [&](std::string_view bytes) {
    file.write_at(offset, bytes.data(), bytes.size());
    offset += bytes.size();
  };
  std::optional<Gzip> gzip;
  if (compress) {
    gzip.emplace(sink);
    sink = [&compressor = *gzip](std::string_view text) { compressor.write(text); };
  }
  Output output(sink);
  content(output);
  output.flush();
  if (gzip) gzip->write({}, Z_FINISH);
}

}  // namespace

fs::path with_infix(const fs::path& path, std::string_view infix) {
  const bool gzip = path.extension() == ".gz";
  const fs::path plain = gzip ? path.stem() : path.filename();
  return path.parent_path() / fmt::format("{}.{}{}{}", plain.stem().string(), infix,
                                          plain.extension().string(), gzip ? ".gz" : "");
}

ScratchFile::ScratchFile(const fs::path& path) { keep(File(path, O_RDONLY)); }

ScratchFile::ScratchFile(const Content& content) {
  File file = create_nameless_file();
  fill(file, true, content);
  keep(std::move(file));
}

void ScratchFile::keep(File file) {
  ::unlink(file.path().c_str());
  state_->size = file.size();
  state_->bytes = file.map(state_->size);
  state_->file = std::move(file);
}

fs::path ScratchFile::path() const {
  const std::lock_guard lock(state_->mutex);
  if (!state_->file.has_descriptor()) {
    File copy = create_nameless_file();
    copy.write_at(0, state_->bytes.get(), state_->size);
    state_->file = std::move(copy);
  }
  return fmt::format("/proc/self/fd/{}", state_->file.descriptor());
}

std::optional<fs::path> write_file(const fs::path& path, const Content& content,
                                   IfExists if_exists) {
  std::error_code error;
  if (fs::is_directory(path, error)) throw_file_error("write", path, EISDIR);
  if (path.has_parent_path()) {
    fs::create_directories(path.parent_path(), error);
    if (error) throw_file_error("create", path.parent_path(), error.value());
  }
  const File file = create_hidden_file(path.parent_path());
  try {
    fill(file, path.extension() == ".gz", content);
    std::optional<fs::path> moved;
    if (if_exists == IfExists::kRenameIt && path_exists(path)) {
      moved = free_numbered_name(path);
      if (::rename(path.c_str(), moved->c_str()) != 0) throw_file_error("rename", path, errno);
    }
    if (::rename(file.path().c_str(), path.c_str()) != 0) throw_file_error("write", path, errno);
    return moved;
  } catch (...) {
    ::unlink(file.path().c_str());
    throw;
  }
}

}  // namespace stepscope
