#include "base/secrets.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"

namespace stepscope {
namespace {

constexpr std::string_view kHidden = "***";

// Shorter values would match by chance all over a text.
constexpr std::size_t kShortestNamedSecret = 4;
constexpr std::size_t kShortestOtherValue = 12;

using Replacements = std::vector<std::pair<std::string, std::string>>;

bool names_a_secret(std::string_view name) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"token", "secret", "pass", "key", "credential", "auth", "cookie"});
  std::string lower(name);
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower.find("tokenizer") == std::string::npos &&
         std::ranges::any_of(
             kWords, [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

// A message may hold a value stripped, or with escapes. The stretches between those are the same.
void add_secret(std::string_view value, std::size_t shortest, const std::string& stand_in,
                Replacements& found) {
  const auto may_be_escaped = [](unsigned char c) {
    return c < ' ' || c > '~' || c == '\\' || c == '\'' || c == '"';
  };
  if (value.size() >= shortest) found.emplace_back(value, stand_in);
  for (std::string_view rest = value; !rest.empty();) {
    const auto size =
        static_cast<std::size_t>(std::ranges::find_if(rest, may_be_escaped) - rest.begin());
    const std::string_view stretch = trim(rest.substr(0, size));
    if (stretch.size() >= shortest && stretch != value) found.emplace_back(stretch, stand_in);
    rest.remove_prefix(std::min(size + 1, rest.size()));
  }
}

// Paths stay, since an error about a file is useless without its name.
void add_variable(std::string_view entry, Replacements& found) {
  const std::string_view name = entry.substr(0, entry.find('='));
  const std::string_view value = entry.substr(std::min(name.size() + 1, entry.size()));
  if (value.starts_with('/') && path_exists(value)) return;
  add_secret(value, names_a_secret(name) ? kShortestNamedSecret : kShortestOtherValue,
             "$" + std::string(name), found);
}

// Also as it was at the start: careful scripts take a secret out once they have read it.
void add_environment(Replacements& found) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    add_variable(*entry, found);
  const std::string at_start = read_small_file("/proc/self/environ").value_or("");
  for (const std::string_view entry : split(at_start, '\0')) add_variable(entry, found);
}

// --token VALUE, --token=VALUE, and token=VALUE
void add_command_line(Replacements& found) {
  const std::string line = read_small_file("/proc/self/cmdline").value_or("");
  bool is_value = false;
  for (const std::string_view word : split(line, '\0')) {
    const std::size_t equals = word.find('=');
    const bool is_named = names_a_secret(word.substr(0, equals));
    std::string_view value;
    if (is_value && !word.starts_with("--")) {
      value = word;
    } else if (is_named && equals != std::string_view::npos) {
      value = word.substr(equals + 1);
    }
    add_secret(value, kShortestNamedSecret, std::string(kHidden), found);
    is_value = is_named && word.starts_with('-') && equals == std::string_view::npos;
  }
}

// How much of what follows "://" is a user and a password, which may well hold an "@" or a "/".
std::size_t credentials_in(std::string_view address) {
  constexpr std::size_t kNone = std::string_view::npos;
  const std::string_view authority = address.substr(0, address.find('/'));
  const std::size_t colon = authority.find(':');
  const bool has_password = colon != kNone && !authority.starts_with('[') &&
                            authority.find_first_not_of("0123456789", colon + 1) != kNone;
  const std::size_t first = (has_password ? address : authority).find('@');
  return first == kNone ? 0 : address.substr(0, address.find('/', first)).rfind('@');
}

void hide_url_passwords(std::string& text) {
  for (std::size_t at = 0; (at = text.find("://", at)) != std::string::npos;) {
    at += 3;
    const std::size_t end = text.find_first_of(" \n", at);
    if (const std::size_t size = credentials_in(std::string_view(text).substr(at, end - at)))
      text.replace(at, size, kHidden);
  }
}

}  // namespace

std::string without_secrets(std::string_view text) {
  if (text.empty()) return {};
  Replacements secrets;
  add_environment(secrets);
  add_command_line(secrets);
  std::ranges::stable_sort(secrets, std::greater{},
                           [](const auto& secret) { return secret.first.size(); });
  std::string safe;
  while (!text.empty()) {
    const auto secret = std::ranges::find_if(
        secrets, [&](const auto& each) { return text.starts_with(each.first); });
    safe += secret != secrets.end() ? std::string_view(secret->second) : text.substr(0, 1);
    text.remove_prefix(secret != secrets.end() ? secret->first.size() : 1);
  }
  hide_url_passwords(safe);
  return safe;
}

}  // namespace stepscope
