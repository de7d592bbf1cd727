#pragma once

#include <cstdint>
#include <string_view>

namespace stepscope {

// By the processor's own instruction where it has one.
std::uint32_t crc32c(std::string_view bytes);

std::uint32_t crc32c_portably(std::string_view bytes);

}  // namespace stepscope
