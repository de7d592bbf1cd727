#include "analysis/findings/rules.hpp"

#include <algorithm>
#include <utility>

namespace stepscope {
namespace {

template <typename Rule>
void apply_rule(Job& job, std::vector<Finding>& findings) {
  std::optional<Found<Rule>> found = Rule::find(job);
  if (!found) return;
  found->kind = Rule::kKind;
  job.earlier.push_back(*found);
  findings.push_back({job.earlier.back(), std::move(found->evidence)});
}

template <typename... Rules>
void apply_each(std::type_identity<std::variant<Rules...>> /*table*/, Job& job,
                std::vector<Finding>& findings) {
  (apply_rule<Rules>(job, findings), ...);
}

}  // namespace

std::vector<Finding> apply_rules(Job job) {
  std::vector<Finding> findings;
  apply_each(std::type_identity<Evidence>{}, job, findings);
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.urgency, -finding.cost_fraction);
  });
  return findings;
}

}  // namespace stepscope
