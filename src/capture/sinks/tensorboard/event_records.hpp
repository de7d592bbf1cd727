// TensorBoard's Event messages, each framed as a record of an event file. They append to `file`.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/clock.hpp"
#include "capture/sinks/sink.hpp"

namespace stepscope {

// A file's first record.
void append_version(std::string& file, Nanos wall);

// Makes TensorBoard forget what earlier files said of this step and later ones.
void append_restart(std::string& file, Nanos wall, std::int64_t step);

void append_scalars(std::string& file, Nanos wall, std::int64_t step,
                    std::span<const Scalar> scalars);

}  // namespace stepscope
