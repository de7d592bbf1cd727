// Takes what may be a secret out of text that is about to be recorded. docs/privacy.md has the
// rules.
#pragma once

#include <string>
#include <string_view>

namespace stepscope {

// Adds the values that the environment has now to those known from earlier calls and from the
// process's start. Not for background threads, under which the script may change the environment.
void learn_secrets();

// For an exception's message or a warning. It calls learn_secrets().
std::string without_secrets(std::string_view text);

// For the name of a phase, a metric, a range or a thread, on any thread. Names are what a run is
// read by, so only what is surely secret or a long value of a variable goes.
std::string name_without_secrets(std::string_view name);

}  // namespace stepscope
