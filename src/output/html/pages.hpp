// Reports as one HTML file that needs nothing else.
#pragma once

#include "analysis/compare/diff.hpp"
#include "base/output.hpp"

namespace stepscope::html {

// Of traces it needs Detail::kSteps. Of a run it reads again the few ranks that it draws, unless
// the report has their steps.
void write_report_page(const Report& report, Output& output);

void write_diff_page(const Diff& diff, Output& output);

}  // namespace stepscope::html
