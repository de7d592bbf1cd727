#pragma once

#include "analysis/report/report.hpp"

namespace stepscope {

inline constexpr std::string_view kNothingStandsOut = "Nothing stands out.";

// Sets the report's verdict and hints from its ranks and findings.
void give_verdict(Report& report);

// How the job ended, or that it has not: "finished", "rank 1 was killed in step 50 (backward)".
std::string describe_state(const Report& report);

}  // namespace stepscope
