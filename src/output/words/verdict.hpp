#pragma once

#include <string>
#include <vector>

#include "analysis/report/report.hpp"
#include "output/words/lines.hpp"

namespace stepscope {

// The report's first line. It has advice only if it is not a finding, which has its own.
Wording describe_verdict(const Report& report);

// Whether the verdict says all that the first finding's message does.
bool verdict_is_finding(const Report& report);

Tone verdict_tone(const Report& report);

std::vector<std::string> describe_hints(const Report& report);

}  // namespace stepscope
