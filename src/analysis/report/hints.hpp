// What is worth a word beside the verdict, or would make the next report say more.
#pragma once

#include <variant>
#include <vector>

#include "analysis/report/verdict.hpp"

namespace stepscope {
namespace hints {

// The idle times of findings are upper limits.
struct ProfilerOverhead {
  bool has_stacks = false;
  bool includes_startup = false;
};

struct Evaluation {
  double share = 0;
  bool is_in_verdict = false;
};

struct UnplacedTime {
  double share = 0;
};

struct NoStepSeen {};

// The report is about the last of them.
struct SeveralTrainings {
  std::size_t count = 0;
};

}  // namespace hints

using Hint =
    std::variant<hints::ProfilerOverhead, hints::Evaluation, verdicts::BusyMachine,
                 rules::BlindSpot, hints::UnplacedTime, hints::NoStepSeen, hints::SeveralTrainings>;

// Needs the report's verdict.
std::vector<Hint> find_hints(const Report& report);

}  // namespace stepscope
