// The files in page/, and Chart.js. cmake/page.cmake defines them.
#pragma once

#include <string_view>

namespace stepscope::html {

extern const std::string_view kChartLicence;
extern const std::string_view kChartScript;
extern const std::string_view kStyles;
extern const std::string_view kCommonScript;
extern const std::string_view kReportScript;
extern const std::string_view kDiffScript;

}  // namespace stepscope::html
