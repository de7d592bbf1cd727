#include "analysis/digest/out_of_memory.hpp"

#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/text.hpp"

namespace stepscope {
namespace {

// From the two words "1.50 GiB".
std::optional<std::int64_t> parse_amount(std::string_view number, std::string_view unit) {
  double value = 0;
  if (std::from_chars(number.begin(), number.end(), value).ec != std::errc{}) return std::nullopt;
  for (const std::string_view known : {"bytes", "KiB", "MiB", "GiB", "TiB"}) {
    if (unit.starts_with(known) && value >= 0 && value < 1e18) return std::llround(value);
    value *= 1024;
  }
  return std::nullopt;
}

std::optional<std::int64_t> amount_after(std::string_view message, std::string_view phrase) {
  const std::size_t at = message.find(phrase);
  if (at == std::string_view::npos) return std::nullopt;
  const auto words = split(message.substr(at + phrase.size()), ' ');
  return words.size() < 2 ? std::nullopt : parse_amount(words[0], words[1]);
}

std::optional<std::int64_t> amount_before(std::string_view message, std::string_view phrase) {
  const std::size_t at = message.find(phrase);
  if (at == std::string_view::npos) return std::nullopt;
  const auto words = split(message.substr(0, at), ' ');
  return words.size() < 2 ? std::nullopt : parse_amount(words[words.size() - 2], words.back());
}

// "[[32, 3], [32]]"
std::vector<std::vector<std::int64_t>> parse_shapes(std::string_view text) {
  std::vector<std::vector<std::int64_t>> shapes;
  for (const std::string_view shape : split(text, '[')) {
    if (shape.empty()) continue;
    auto& sizes = shapes.emplace_back();
    for (const std::string_view size : split(shape.substr(0, shape.find(']')), ',')) {
      sizes.push_back(parse_integer(trim(size)).value_or(-1));
    }
  }
  return shapes;
}

}  // namespace

std::optional<OutOfMemory> read_out_of_memory(const Failure& failure, const Facts& facts) {
  const std::string message = failure.message.value_or("");
  if (failure.kind != "OutOfMemoryError" && message.find(" out of memory") == std::string::npos) {
    return std::nullopt;
  }
  const auto either = [](auto first, auto second) { return first ? first : second; };
  OutOfMemory found;
  found.requested = amount_after(message, "Tried to allocate ");
  found.capacity = either(amount_after(message, "total capacity of "),
                          amount_before(message, " total capacity"));
  found.allocated = either(amount_before(message, " is allocated by PyTorch"),
                           amount_before(message, " already allocated"));
  found.reserved = amount_before(message, " reserved in total");
  if (const auto spare = amount_before(message, " is reserved by PyTorch but");
      spare && found.allocated) {
    found.reserved = *found.allocated + *spare;
  }
  if (const auto shapes = facts.text(format::fact::kBatchShapes))
    found.batch_shapes = parse_shapes(*shapes);
  return found;
}

}  // namespace stepscope
