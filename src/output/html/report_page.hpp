#pragma once

#include "analysis/report/report.hpp"
#include "base/output.hpp"

namespace stepscope::html {

// One HTML file that needs nothing else. Of traces it needs Detail::kSteps. Of a run it opens again
// the few ranks that it draws, unless the report has their recordings.
void write_report_page(const Report& report, Output& output);

}  // namespace stepscope::html
