// The words for a wait for input.
#pragma once

#include "output/words/finding_context.hpp"

namespace stepscope {

FindingWords describe(const rules::InputBound& evidence, const FindingContext& context);

}  // namespace stepscope
