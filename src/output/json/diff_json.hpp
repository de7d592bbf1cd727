#pragma once

#include "analysis/compare/diff.hpp"
#include "base/output.hpp"

namespace stepscope {

void write_json_diff(const Diff& diff, Output& output);

}  // namespace stepscope
