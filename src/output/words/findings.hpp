#pragma once

#include <string>
#include <string_view>

#include "analysis/report/report.hpp"
#include "output/words/lines.hpp"

namespace stepscope {

// A finding in words.
struct FindingWords {
  std::string_view title;
  std::string message;
  std::string advice;
};

FindingWords describe(const Finding& finding, const Report& report);

}  // namespace stepscope
