// Inflates the members of a gzip file: with ISA-L where that is installed, else with zlib.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace stepscope {

// Set to 0, it keeps ISA-L out.
inline constexpr const char* kIsalVariable = "STEPSCOPE_ISAL";

// Whether this build knows ISA-L, the library is there, and it may be used.
bool inflates_with_isal();

class Inflater {
 public:
  struct Result {
    bool member_ended = false;
    const char* damage = nullptr;  // what is wrong with the input
  };

  static std::unique_ptr<Inflater> make();

  Inflater() = default;
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  virtual ~Inflater() = default;

  // Shortens both spans by what it has used. A member's header must come in one piece.
  virtual Result inflate(std::span<std::uint8_t>& input, std::span<std::uint8_t>& output) = 0;

  virtual void begin_next_member() = 0;
};

}  // namespace stepscope
