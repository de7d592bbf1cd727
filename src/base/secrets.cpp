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

// Paths stay, since an error about a file is useless without its name.
void add_environment(Replacements& found) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const std::string_view value = text.substr(std::min(name.size() + 1, text.size()));
    const bool is_path = value.starts_with('/') && path_exists(value);
    if (!is_path &&
        value.size() >= (names_a_secret(name) ? kShortestNamedSecret : kShortestOtherValue)) {
      found.emplace_back(value, "$" + std::string(name));
    }
  }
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
    if (value.size() >= kShortestNamedSecret) found.emplace_back(value, kHidden);
    is_value = is_named && word.starts_with('-') && equals == std::string_view::npos;
  }
}

void hide_url_passwords(std::string& text) {
  for (std::size_t at = 0; (at = text.find("://", at)) != std::string::npos;) {
    at += 3;
    const std::size_t end = text.find_first_of("@/ \n", at);
    if (end != std::string::npos && text[end] == '@') text.replace(at, end - at, kHidden);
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
