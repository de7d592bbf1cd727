#include "base/secrets.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <vector>

#include "base/files.hpp"
#include "base/secret_patterns.hpp"
#include "base/text.hpp"

namespace stepscope {
namespace {

// Shorter values would match by chance all over a text.
constexpr std::size_t kShortestNamedSecret = 4;
constexpr std::size_t kShortestSecretInName = 6;
constexpr std::size_t kShortestOtherValue = 12;

// The values that are known. The list only grows, so it needs no lock, which a fork could leave
// held.
struct KnownValue {
  std::string value;
  std::string stand_in;
  bool in_names;
  const KnownValue* next;
};
std::atomic<const KnownValue*> known_values = nullptr;

// Where a value comes from, and so from which length it is replaced.
struct ValueOrigin {
  Secrecy secrecy;
  std::string stand_in;
  bool is_variable;
};

void remember_value(std::string_view value, const ValueOrigin& origin) {
  const bool is_long = origin.is_variable && value.size() >= kShortestOtherValue;
  if (!is_long && (origin.secrecy == Secrecy::kNone || value.size() < kShortestNamedSecret)) return;
  const bool in_names =
      is_long || (origin.secrecy == Secrecy::kCertain && value.size() >= kShortestSecretInName);
  const KnownValue* first = known_values;
  for (const KnownValue* known = first; known != nullptr; known = known->next) {
    if (known->value == value && (known->in_names || !in_names)) return;
  }
  auto* added = new KnownValue{std::string(value), origin.stand_in, in_names, first};
  while (!known_values.compare_exchange_weak(added->next, added)) {
  }
}

// A text with a URL's escapes decoded, and for each of its bytes the place in the original.
struct Unquoted {
  Unquoted(std::string_view quoted, bool plus_is_space) {
    for (std::size_t at = 0; at < quoted.size();) {
      places.push_back(at);
      unsigned char byte = 0;
      const char* digits = quoted.data() + at + 1;
      const bool escape = quoted[at] == '%' && at + 2 < quoted.size() &&
                          std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
      const char plain = plus_is_space && quoted[at] == '+' ? ' ' : quoted[at];
      text += escape ? static_cast<char>(byte) : plain;
      at += escape ? 3 : 1;
    }
    places.push_back(quoted.size());
  }

  std::string text;
  std::vector<std::size_t> places;
};

// A message may hold a value stripped, or with escapes. The stretches between those are the same.
void remember_spellings(std::string_view value, const ValueOrigin& origin) {
  const auto may_be_escaped = [](unsigned char c) {
    return c < ' ' || c > '~' || c == '\\' || c == '\'' || c == '"';
  };
  remember_value(value, origin);
  for (std::string_view rest = value; !rest.empty();) {
    const auto size =
        static_cast<std::size_t>(std::ranges::find_if(rest, may_be_escaped) - rest.begin());
    if (size < value.size() || trim(value) != value) {
      remember_value(trim(rest.substr(0, size)), origin);
    }
    rest.remove_prefix(std::min(size + 1, rest.size()));
  }
}

// A program takes a connection string, a URL or a list of keys apart, and may quote one part.
void remember_parts(std::string_view value, const ValueOrigin& origin) {
  const ValueOrigin of_part{Secrecy::kCertain, origin.stand_in, false};
  const auto remember = [&](std::string_view part) {
    remember_spellings(part, of_part);
    remember_spellings(Unquoted(part, false).text, of_part);
  };
  Redactions parts;
  find_named_values(value, parts);
  find_tokens(value, parts);
  for (const Redaction& each : parts) remember(each.part);

  parts.clear();
  find_in_urls(value, parts);
  for (const Redaction& each : parts) {
    const bool is_login = *(each.part.data() - 1) == '/';
    const std::size_t colon = each.part.find(':');
    if (is_login && colon != std::string_view::npos) {
      remember(each.part.substr(colon + 1));
      continue;
    }
    // A user without a password may be "git", and a query's value "true".
    for (const std::string_view field : split(each.part, '&')) {
      const std::string_view own = field.substr(field.find('=') + 1);
      if (own.size() >= kShortestOtherValue) remember(own);
    }
  }
  if (origin.secrecy == Secrecy::kNone) return;
  for (const char separator : {',', ':', ' '}) {
    for (const std::string_view item : split(value, separator)) {
      if (item.size() >= kShortestSecretInName && item != value) remember_value(item, origin);
    }
  }
}

void remember_variable(std::string_view entry) {
  const std::string_view name = entry.substr(0, entry.find('='));
  const std::string_view value = entry.substr(std::min(name.size() + 1, entry.size()));
  const ValueOrigin origin{secrecy_of(name, value), "$" + std::string(name), true};
  remember_spellings(value, origin);
  if (name != "PWD" && name != "OLDPWD") remember_parts(value, origin);
}

// --token VALUE, --token=VALUE, token=VALUE, and the secret parts of any argument
void remember_command_line() {
  const std::string line = read_small_file("/proc/self/cmdline").value_or("");
  std::string_view option;
  for (const std::string_view word : split(line, '\0')) {
    const std::size_t equals = word.find('=');
    const auto remember = [](std::string_view name, std::string_view value) {
      const ValueOrigin origin{secrecy_of(name, value), "***", false};
      remember_spellings(value, origin);
      remember_parts(value, origin);
    };
    remember(word.starts_with("--") ? "" : option, word);
    if (equals != std::string_view::npos) remember(word.substr(0, equals), word.substr(equals + 1));
    option = word.starts_with('-') && equals == std::string_view::npos ? word : "";
  }
}

void find_known_values(std::string_view text, bool is_name, Redactions& found) {
  std::vector<Unquoted> spellings;
  if (text.find('%') != std::string_view::npos) spellings.emplace_back(text, false);
  if (text.find('+') != std::string_view::npos) spellings.emplace_back(text, true);
  for (const KnownValue* known = known_values; known != nullptr; known = known->next) {
    if (is_name && !known->in_names) continue;
    const std::string& value = known->value;
    const auto search = [&](std::string_view spelling, const auto& place) {
      for (std::size_t at = 0; (at = spelling.find(value, at)) != std::string_view::npos;) {
        // Paths stay, since an error about a file is useless without its name.
        if (value.starts_with('/') && path_exists(value)) return;
        const std::size_t start = place(at);
        at += value.size();
        found.push_back({text.substr(start, place(at) - start), known->stand_in});
      }
    };
    search(text, std::identity());
    for (const Unquoted& spelling : spellings) {
      search(spelling.text, [&](std::size_t at) { return spelling.places[at]; });
    }
  }
}

}  // namespace

void learn_secrets() {
  static std::atomic<std::size_t> known_environment = 0;
  std::size_t hash = 1;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    hash = hash * 31 + std::hash<std::string_view>()(*entry);
  }
  const std::size_t before = known_environment;
  if (hash == before) return;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    remember_variable(*entry);
  }
  if (before == 0) {
    // Careful scripts take a secret out of the environment once they have read it.
    const std::string at_start = read_small_file("/proc/self/environ").value_or("");
    for (const std::string_view entry : split(at_start, '\0')) remember_variable(entry);
    remember_command_line();
  }
  known_environment = hash;
}

std::string without_secrets(std::string_view text) {
  if (text.empty()) return {};
  learn_secrets();
  Redactions found;
  find_known_values(text, false, found);
  find_quoted_code(text, found);
  find_in_urls(text, found);
  find_tokens(text, found);
  find_named_values(text, found);
  find_random_words(text, found);
  return apply_redactions(text, std::move(found));
}

std::string name_without_secrets(std::string_view name) {
  Redactions found;
  find_known_values(name, true, found);
  if (name.find('/') != std::string_view::npos) find_in_urls(name, found);
  find_tokens(name, found);
  return apply_redactions(name, std::move(found));
}

}  // namespace stepscope
