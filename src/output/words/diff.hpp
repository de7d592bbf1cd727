// The words for a diff.
#pragma once

#include <string>
#include <vector>

#include "analysis/compare/diff.hpp"
#include "output/words/lines.hpp"

namespace stepscope {

// Runs that failed, then the verdict on time. The lines have no labels.
Lines describe_outcome(const Diff& diff);

// Empty if the verdict needs none.
std::string_view advise_on_diff(const Diff& diff);

// What was compared, how the set-ups differ, and the warnings.
Lines describe_sides(const Diff& diff);

std::vector<std::string> describe_warnings(const Diff& diff);

// "step", "sample"
std::string one_unit(const Diff& diff);

std::string format_change(double change);  // "+12%"
std::string format_time(double ns);

}  // namespace stepscope
