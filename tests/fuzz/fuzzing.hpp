// What the fuzz targets share.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/files.hpp"
#include "base/output.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace stepscope::fuzz {

// Listing a million of them is slow, and finds nothing.
inline constexpr std::size_t kMostMissingRanks = 1000;

// Aborts, which makes libFuzzer keep the input.
void require(bool condition, std::string_view what);

void require_strict_json(const std::function<void(Output&)>& write);

// This process's folder for input files, emptied by each call.
fs::path empty_folder();

void write_bytes(const fs::path& path, std::string_view bytes);

// Analyses a run or a folder of traces, and writes every report and export. Refusing the input with
// an Error is fine. Any other exception is not, and neither is output that is not strict JSON.
void report_in_every_form(const fs::path& folder);

}  // namespace stepscope::fuzz
