#include "base/secret_patterns.hpp"

#include <algorithm>
#include <initializer_list>

#include "base/text.hpp"

namespace stepscope {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::string_view kEndOfWord = " \t\r\n'\"`<>";

bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
bool is_ascii_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_ascii_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_ascii_alnum(char c) { return is_ascii_digit(c) || is_ascii_upper(c) || is_ascii_lower(c); }
bool is_token_character(char c) { return is_ascii_alnum(c) || c == '_' || c == '-' || c == '+'; }
bool is_field_character(char c) { return is_ascii_alnum(c) || c == '_' || c == '-' || c == '.'; }

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = is_ascii_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

bool holds_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](auto word) { return text.find(word) != kNowhere; });
}

bool ends_with_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](auto word) { return text.ends_with(word); });
}

bool equals_any(std::string_view text, Words words) { return std::ranges::count(words, text) > 0; }

std::string_view up_to(std::string_view text, std::string_view ends) {
  return text.substr(0, text.find_first_of(ends));
}

std::string_view past(std::string_view text, std::string_view skipped) {
  return text.substr(std::min(text.find_first_not_of(skipped), text.size()));
}

// visit(word, rest of the text) for each longest run of characters that belong to a word.
template <typename Visit>
void for_each_word(std::string_view text, bool (*belongs)(char), Visit&& visit) {
  while (!text.empty()) {
    const auto size =
        static_cast<std::size_t>(std::ranges::find_if_not(text, belongs) - text.begin());
    if (size > 0) visit(text.substr(0, size), text.substr(size));
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
}

// How much of what follows "://" is a user and a password, which may well hold an "@" or a "/".
std::size_t credentials_in(std::string_view address) {
  const std::string_view authority = up_to(address, "/");
  const std::size_t colon = authority.find(':');
  const bool has_password = colon != kNowhere && !authority.starts_with('[') &&
                            authority.find_first_not_of("0123456789", colon + 1) != kNowhere;
  const std::size_t first = (has_password ? address : authority).find('@');
  return first == kNowhere ? 0 : address.substr(0, address.find('/', first)).rfind('@');
}

// The value that `text` begins with: in quotes or braces, or else up to one of `ends`.
std::string_view leading_value(std::string_view text, std::string_view ends) {
  if (text.starts_with("b'") || text.starts_with("\\'") || text.starts_with("\\\"")) {
    text.remove_prefix(1);
  }
  if (text.empty() || std::string_view("'\"{").find(text[0]) == kNowhere) return up_to(text, ends);
  const char closing = text[0] == '{' ? '}' : text[0];
  std::size_t end = 1;
  while (end < text.size() && text[end] != closing) end += text[end] == '\\' ? 2U : 1U;
  return text.substr(1, end - 1);
}

// The value that `rest` gives to the name before it; empty if it gives none.
std::string_view value_after(std::string_view name, std::string_view rest, bool in_list) {
  const std::string lower = in_lower_case(name);
  const std::string_view sign = past(rest, "\\'\" ");
  const bool quoted = rest.starts_with('\'') || rest.starts_with('"') || rest.starts_with('\\');
  if (sign.starts_with('=') || sign.starts_with(':')) {
    // As in "the forward pass: ...", "wrong signature: ..." and "secrets::load".
    const bool prose = !quoted && sign.starts_with(':') &&
                       (equals_any(lower, {"pass", "auth", "signature"}) || sign.starts_with("::"));
    // A header's value has spaces, and so may one in a connection string.
    const std::string_view ends = holds_any(lower, {"authorization", "cookie"}) ? "\r\n'\""
                                  : in_list                                     ? "\r\n'\";"
                                                                                : " \t\r\n'\";";
    return prose ? std::string_view() : leading_value(past(sign.substr(1), " "), ends);
  }
  if (!name.starts_with('-')) return {};
  const std::string_view next = past(quoted ? past(rest, "\\'\"") : rest, ", ");
  const std::string_view value = leading_value(next, kEndOfWord);
  return next.data() == rest.data() || value.starts_with("--") ? std::string_view() : value;
}

// Identifiers are made of syllables: ConvolutionBackward0 falls into 3 pieces of 6.7 characters on
// average. The pieces of hexadecimal or Base64 digits have about 2.
bool looks_random(std::string_view word) {
  constexpr std::size_t kShortest = 20;
  if (word.size() < kShortest) return false;
  const bool mixes_case = std::ranges::any_of(word, is_ascii_lower);
  std::size_t pieces = 1;
  for (std::size_t i = 1; i < word.size(); ++i) {
    const bool begins = is_ascii_digit(word[i]) != is_ascii_digit(word[i - 1]) ||
                        (mixes_case && is_ascii_upper(word[i]));
    pieces += begins ? 1 : 0;
  }
  const bool hexadecimal = word.find_first_not_of("0123456789abcdefABCDEF") == kNowhere &&
                           !std::ranges::all_of(word, is_ascii_digit);
  return hexadecimal || 3 * pieces > word.size();
}

void find_arguments(std::string_view text, Redactions& found) {
  constexpr std::string_view kStart = "Command '";
  const std::size_t start = text.find(kStart);
  if (start == kNowhere) return;
  std::string_view command = text.substr(start + kStart.size());
  std::size_t end = 0;
  for (const std::string_view ending : {"' returned ", "' timed out after ", "' died with "}) {
    if (const std::size_t at = command.rfind(ending); at != kNowhere) end = std::max(end, at);
  }
  // A long message is cut before its ending.
  const bool is_list = command.starts_with('[') || command.starts_with('(');
  if (end == 0 && !is_list && command.find('\'') != kNowhere) return;
  command = command.substr(0, end == 0 ? kNowhere : end);
  const std::string_view program = up_to(past(command, "[('\""), kEndOfWord);
  if (program.empty() || program.find_first_of("=(") != kNowhere) {
    found.push_back({command});
  } else if (program != command) {
    const auto before = static_cast<std::size_t>(program.data() - command.data());
    const std::string_view arguments = command.substr(before + program.size());
    if (before > 0) found.push_back({command.substr(0, before), ""});
    found.push_back({arguments, past(arguments, "'\",])").empty() ? "" : " ***"});
  }
}

// A DataLoader puts its worker's whole traceback into the message.
void find_source_lines(std::string_view text, Redactions& found) {
  bool in_frame = false;
  for (const std::string_view line : split(text, '\n')) {
    const bool is_source = in_frame && line.starts_with("    ");
    if (is_source) found.push_back({{line.data() - 1, line.size() + 1}, ""});
    in_frame = is_source || line.starts_with("  File \"");
  }
}

}  // namespace

Secrecy secrecy_of(std::string_view name, std::string_view value) {
  std::string letters = in_lower_case(name);
  std::erase_if(letters, [](char c) { return !is_ascii_lower(c); });
  const bool is_password =
      holds_any(letters, {"passw", "passphrase", "secret"}) ||
      (ends_with_any(letters, {"pwd", "pass"}) && !letters.ends_with("bypass"));
  constexpr std::size_t kLongestCount = 9;
  const bool is_count =
      value.size() <= kLongestCount && value.find_first_not_of("0123456789.-") == kNowhere;
  const bool is_switch = equals_any(in_lower_case(value), {"true", "false", "none", "null"});
  if (value.empty() || is_switch || (is_count && !is_password)) return Secrecy::kNone;

  if (is_password || holds_any(letters, {"credential", "cookie", "authorization"}) ||
      ends_with_any(letters, {"token", "auth", "signature", "apikey", "accesskey", "accountkey",
                              "privatekey", "authkey", "licensekey", "subscriptionkey"})) {
    return Secrecy::kCertain;
  }
  const bool suggests = holds_any(letters, {"token", "pass", "key", "auth"});
  return suggests && !holds_any(letters, {"tokenizer"}) ? Secrecy::kPossible : Secrecy::kNone;
}

void find_in_urls(std::string_view text, Redactions& found) {
  for (std::size_t at = 0; (at = text.find("://", at)) != kNowhere;) {
    const std::string_view address = up_to(text.substr(at += 3), " \n");
    const std::size_t size = credentials_in(address);
    if (size > 0) found.push_back({address.substr(0, size)});
    const std::string_view rest = up_to(address.substr(size), kEndOfWord);
    const std::size_t query = rest.find_first_of("?#");
    if (query < rest.size() && query + 1 < rest.size()) found.push_back({rest.substr(query + 1)});
  }
  // HTTP libraries also quote a request's path alone.
  for (std::size_t at = 0; (at = text.find('?', at)) != kNowhere;) {
    const std::string_view query = up_to(text.substr(++at), kEndOfWord);
    if (query.find('=') != kNowhere) found.push_back({query});
    at += query.size();
  }
}

void find_tokens(std::string_view text, Redactions& found) {
  for_each_word(text, is_token_character, [&](std::string_view word, std::string_view rest) {
    const std::string lower = in_lower_case(word);
    if (rest.starts_with(' ') && equals_any(lower, {"bearer", "basic", "token"})) {
      const std::string_view value = up_to(past(rest, " "), kEndOfWord);
      // "Basic indexing" and "token 50257" are prose.
      const bool is_code = value.size() >= 8 && std::ranges::any_of(value, is_ascii_lower) &&
                           value.find_first_of("0123456789=") != kNowhere;
      if (!value.empty() && (lower == "bearer" || is_code)) found.push_back({value});
    }
    // Not hf_hub_download: a token has a long stretch without a separator.
    constexpr std::size_t kShortestStretch = 14;
    for (const std::string_view prefix : {"hf_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-",
                                          "sk-", "xoxb-", "xoxp-", "AKIA", "ASIA", "AIza", "eyJ"}) {
      const std::size_t at = word.find(prefix);
      if (at == kNowhere || (at > 0 && is_ascii_alnum(word[at - 1]))) continue;
      // The three parts of a JSON web token are joined by dots.
      const std::string_view token =
          prefix == "eyJ" ? up_to({word.data() + at, word.size() - at + rest.size()}, kEndOfWord)
                          : word.substr(at);
      for_each_word(token, is_ascii_alnum, [&](std::string_view stretch, std::string_view) {
        if (stretch.size() >= kShortestStretch) found.push_back({token});
      });
    }
  });
}

void find_named_values(std::string_view text, Redactions& found) {
  for_each_word(text, is_field_character, [&](std::string_view name, std::string_view rest) {
    const auto before = text.substr(0, static_cast<std::size_t>(name.data() - text.data()));
    const std::string_view value = value_after(name, rest, before.ends_with(';'));
    // A file's name is no field, and neither is an exception's.
    const bool is_field = !before.ends_with('/') && !ends_with_any(name, {"Error", "Exception"});
    if (is_field && secrecy_of(name, value.substr(0, value.find_last_not_of(",)}]") + 1)) ==
                        Secrecy::kCertain) {
      found.push_back({value});
    }
  });
}

void find_random_words(std::string_view text, Redactions& found) {
  for_each_word(text, is_token_character, [&](std::string_view word, std::string_view) {
    if (word.starts_with("_Z")) return;  // a C++ symbol
    for_each_word(word, is_ascii_alnum, [&](std::string_view stretch, std::string_view) {
      if (looks_random(stretch)) found.push_back({word});
    });
  });
}

void find_quoted_code(std::string_view text, Redactions& found) {
  find_arguments(text, found);
  find_source_lines(text, found);
}

std::string apply_redactions(std::string_view text, Redactions found) {
  // Of those that begin together, the longest gives the stand-in; then the one found first.
  std::ranges::stable_sort(found, [](const Redaction& a, const Redaction& b) {
    return a.part.data() != b.part.data() ? a.part.data() < b.part.data()
                                          : a.part.size() > b.part.size();
  });
  std::string safe;
  std::size_t done = 0;
  for (const auto& [part, stand_in] : found) {
    const auto start = static_cast<std::size_t>(part.data() - text.data());
    if (start >= done) safe.append(text.substr(done, start - done)).append(stand_in);
    done = std::max(done, start + part.size());
  }
  return safe.append(text.substr(done));
}

}  // namespace stepscope
