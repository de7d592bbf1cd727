// What a rank's traces say of its devices.
#pragma once

#include "analysis/digest/trace/trace_digest.hpp"
#include "base/json_writer.hpp"
#include "output/text/text_layout.hpp"

namespace stepscope {

// The lines on busy and idle time, copies and the allocator's peaks, as far as there are any.
void write_device_text(const TraceDigest& trace, TextLayout& layout);

// A rank's members "device" and "allocator_peaks". `top` limits each list.
void write_device_json(JsonWriter& json, const TraceDigest* trace, std::size_t top);

}  // namespace stepscope
