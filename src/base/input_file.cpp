#include "base/input_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <igzip_lib.h>

#include <array>
#include <span>

#include "stepscope/error.hpp"

namespace stepscope {
namespace {

constexpr std::array<std::uint8_t, 2> kGzipMagic = {0x1F, 0x8B};

}  // namespace

struct InputFile::Gzip {
  Gzip() { begin_member(); }

  void begin_member() {
    isal_inflate_init(&state);
    state.crc_flag = ISAL_GZIP;
  }

  // Shortens `input` and `output` by what it has used. A member's header must come in one piece.
  int inflate(std::span<std::uint8_t>& output) {
    state.next_in = input.data();
    state.avail_in = static_cast<std::uint32_t>(input.size());
    state.next_out = output.data();
    state.avail_out = static_cast<std::uint32_t>(output.size());
    const int status = isal_inflate(&state);
    input = input.last(state.avail_in);
    output = output.last(state.avail_out);
    return status;
  }

  inflate_state state{};
  std::array<std::uint8_t, 1 << 16> block{};
  std::span<std::uint8_t> input;  // what is left of the block
  bool between_members = false;
  bool is_damaged = false;
};

InputFile::InputFile(const fs::path& path) : file_(path, O_RDONLY), size_(file_.size()) {
  std::array<std::uint8_t, 2> magic{};
  file_.read_at(0, magic.data(), magic.size());
  if (magic == kGzipMagic) gzip_ = std::make_unique<Gzip>();
}

InputFile::~InputFile() = default;

std::size_t InputFile::read(char* text, std::size_t size) {
  return gzip_ ? read_gzip(text, size) : read_disk(text, size);
}

void InputFile::check_rest() {
  if (!gzip_ || gzip_->is_damaged) return;
  std::string text(1 << 18, '\0');
  while (read_gzip(text.data(), text.size()) == text.size()) {
  }
}

std::size_t InputFile::read_disk(void* data, std::size_t size) {
  const std::size_t count = file_.read_at(position_, data, size);
  position_ += count;
  return count;
}

std::size_t InputFile::read_gzip(char* text, std::size_t size) {
  constexpr std::size_t kRoomForHeader = 4096;
  auto& [state, block, input, between_members, is_damaged] = *gzip_;
  std::span output(reinterpret_cast<std::uint8_t*>(text), size);
  while (!output.empty()) {
    if (input.empty() || (between_members && input.size() < kRoomForHeader)) {
      position_ -= input.size();
      input = std::span(block).first(read_disk(block.data(), block.size()));
    }
    if (between_members) {
      // As in gzip itself, what follows the last member is padding.
      if (input.empty() || input.front() != kGzipMagic[0]) break;
      gzip_->begin_member();
    }
    const std::size_t before = input.size() + output.size();
    const int status = gzip_->inflate(output);
    is_damaged = status != ISAL_DECOMP_OK;
    if (is_damaged) {
      throw Error(
          fmt::format("cannot read {}: its gzip data is damaged ({}). Copy or record it again.",
                      file_.path().string(),
                      status == ISAL_INCORRECT_CHECKSUM ? "wrong checksum" : "invalid data"));
    }
    between_members = state.block_state == ISAL_BLOCK_FINISH;
    if (!between_members && input.size() + output.size() == before) break;
  }
  return size - output.size();
}

}  // namespace stepscope
