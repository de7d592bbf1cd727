#pragma once

#include "analysis/compare/diff.hpp"
#include "base/output.hpp"

namespace stepscope::html {

// One HTML file that needs nothing else.
void write_diff_page(const Diff& diff, Output& output);

}  // namespace stepscope::html
