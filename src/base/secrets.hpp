#pragma once

#include <string>
#include <string_view>

namespace stepscope {

// Text that is about to be recorded, such as an exception's message, without what may be a secret
// of this process: values of its environment, the values of options such as --token on its command
// line, and passwords in URLs. docs/privacy.md has the rules.
std::string without_secrets(std::string_view text);

}  // namespace stepscope
