#pragma once

#include <cstdint>
#include <string_view>

namespace stepscope {

// The Castagnoli checksum that frames the records of an event file.
std::uint32_t crc32c(std::string_view bytes);

}  // namespace stepscope
