// Finds the parts of a text that may be secret by their form alone. docs/privacy.md has the rules.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

// A part of a text, and what is recorded in its place.
struct Redaction {
  std::string_view part;
  std::string stand_in = "***";
};
using Redactions = std::vector<Redaction>;

enum class Secrecy {
  kNone,
  kPossible,  // WANDB_KEY, but also --image_key
  kCertain,   // HF_TOKEN, --api-key, db.password
};

// Of the value of a variable, an option or a field. A count or a switch is no secret.
Secrecy secrecy_of(std::string_view name, std::string_view value);

// A URL's user and password, and its query.
void find_in_urls(std::string_view text, Redactions& found);

// What follows "Bearer", and words that begin as well-known services' tokens do.
void find_tokens(std::string_view text, Redactions& found);

// Values in name=value, name: value and --name value, also with quotes, that are certainly secret.
void find_named_values(std::string_view text, Redactions& found);

// Long words that look random.
void find_random_words(std::string_view text, Redactions& found);

// What Python's messages quote: a subprocess's arguments, and a traceback's lines of source.
void find_quoted_code(std::string_view text, Redactions& found);

// Every part lies in `text`. Parts that overlap are replaced as one.
std::string apply_redactions(std::string_view text, Redactions found);

}  // namespace stepscope
