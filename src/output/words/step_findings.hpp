// The words for pauses, and for what gets worse as a run goes on.
#pragma once

#include "output/words/finding_context.hpp"

namespace stepscope {

FindingWords describe(const rules::GcPauses& evidence, const FindingContext& context);
FindingWords describe(const rules::Recompiles& evidence, const FindingContext& context);
FindingWords describe(const rules::CheckpointStalls& evidence, const FindingContext& context);
FindingWords describe(const rules::Slowdown& evidence, const FindingContext& context);
FindingWords describe(const rules::MemoryGrowth& evidence, const FindingContext& context);

}  // namespace stepscope
