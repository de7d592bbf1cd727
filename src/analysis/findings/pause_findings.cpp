// Collections, compilations and checkpoints that keep stopping training.
#include <fmt/format.h>

#include "analysis/findings/finding.hpp"
#include "base/arithmetic.hpp"
#include "base/units.hpp"

namespace stepscope {
namespace {

struct PauseKind {
  NameId phase;
  const char* kind;
  std::string_view subject;
  std::string_view noun;
  const char* advice;
};

constexpr auto kPauseKinds = std::to_array<PauseKind>({
    {kGc, "gc_pauses", "Python's garbage collector stops training", "pause",
     "Call gc.freeze() once the data and the model are loaded, so that collections pass over them. "
     "If the script calls gc.collect() itself, do that less often. With several ranks, "
     "gc.disable() and a gc.collect() at the same step on all let them pause "
     "together."},
    {kCompile, "recompiles", "The model is compiled again and again", "compilation",
     "TORCH_LOGS=recompiles says which guard fails. If it is a shape, pad batches to a few sizes "
     "or "
     "pass dynamic=True; if it is a Python number, make that a tensor."},
    {kCheckpoint, "checkpoint_stalls", "Training stands still for checkpoints", "checkpoint",
     "Save less often, to a faster disk, or with torch.distributed.checkpoint.async_save."},
});

}  // namespace

std::vector<Finding> find_pauses(std::span<const RankDigest> ranks) {
  std::vector<Finding> findings;
  for (const PauseKind& kind : kPauseKinds) {
    const Affected affected = find_affected(ranks, [&](const RankDigest& rank) {
      return lasting_share_of(judged_part(rank), kind.phase);
    });
    if (affected.worst == nullptr) continue;
    const JudgedPart judged = judged_part(*affected.worst);
    const Pauses& pauses = judged.pauses.at(kind.phase);
    const std::string sizes =
        pauses.count < 2 ? ""
                         : fmt::format(", in {} of up to {}", counted(pauses.count, kind.noun),
                                       format_duration(pauses.longest_ns));
    findings.push_back(
        affected.finding(kind.kind, std::string(kBuiltinNames.at(kind.phase)),
                         fmt::format("{}{}: {} of step time{}.", kind.subject, affected.where,
                                     format_percent(affected.cost), sizes),
                         kind.advice));
  }
  return findings;
}

}  // namespace stepscope
