#include "trace/input_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <zlib.h>

#include <array>

#include "stepscope/error.hpp"

namespace stepscope {
namespace {

constexpr std::array<Bytef, 2> kGzipMagic = {0x1F, 0x8B};

}  // namespace

struct InputFile::Inflater {
  Inflater() {
    constexpr int kGzipWindow = 15 + 16;
    if (inflateInit2(&stream, kGzipWindow) != Z_OK) {
      throw Error("cannot start decompressing: out of memory");
    }
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream); }

  z_stream stream{};
  bool between_members = false;
  std::array<Bytef, 1 << 16> block{};
};

InputFile::InputFile(const fs::path& path) : file_(path, O_RDONLY), size_(file_.size()) {
  std::array<Bytef, 2> magic{};
  file_.read_at(0, magic.data(), magic.size());
  if (magic == kGzipMagic) inflater_ = std::make_unique<Inflater>();
}

InputFile::~InputFile() = default;

std::size_t InputFile::read(char* text, std::size_t size) {
  return inflater_ ? read_gzip(text, size) : read_disk(text, size);
}

std::size_t InputFile::read_disk(void* data, std::size_t size) {
  const std::size_t count = file_.read_at(position_, data, size);
  position_ += count;
  return count;
}

std::size_t InputFile::read_gzip(char* text, std::size_t size) {
  auto& [stream, between_members, block] = *inflater_;
  stream.next_out = reinterpret_cast<Bytef*>(text);
  stream.avail_out = static_cast<uInt>(size);
  while (stream.avail_out > 0) {
    if (stream.avail_in == 0) {
      stream.next_in = block.data();
      stream.avail_in = static_cast<uInt>(read_disk(block.data(), block.size()));
    }
    if (between_members) {
      // As in gzip itself, what follows the last member is padding.
      if (stream.avail_in == 0 || *stream.next_in != kGzipMagic[0]) break;
      inflateReset(&stream);
    }
    const int status = inflate(&stream, Z_NO_FLUSH);
    between_members = status == Z_STREAM_END;
    if (status == Z_BUF_ERROR) break;
    if (status != Z_OK && status != Z_STREAM_END) {
      throw Error(
          fmt::format("cannot read {}: its gzip data is damaged ({}). Copy or record it again.",
                      file_.path().string(), stream.msg != nullptr ? stream.msg : zError(status)));
    }
  }
  return size - stream.avail_out;
}

}  // namespace stepscope
