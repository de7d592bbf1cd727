// The words for what happens between ranks.
#pragma once

#include "output/words/finding_context.hpp"

namespace stepscope {

FindingWords describe(const rules::Straggler& evidence, const FindingContext& context);
FindingWords describe(const rules::Imbalance& evidence, const FindingContext& context);
FindingWords describe(const rules::ExposedCommunication& evidence, const FindingContext& context);

}  // namespace stepscope
