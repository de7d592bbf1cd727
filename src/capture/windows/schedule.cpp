#include "capture/windows/schedule.hpp"

#include <fmt/format.h>

#include <map>
#include <stdexcept>

#include "base/step_range.hpp"

namespace stepscope {
namespace {

constexpr std::int64_t kMostSteps = std::int64_t{1} << 60;  // so that sums of them fit

void require_steps(std::string_view argument, std::int64_t value, std::int64_t least) {
  if (value >= least && value <= kMostSteps) return;
  throw std::invalid_argument(
      fmt::format("{} must be {}, not {}", argument,
                  value < least ? fmt::format("at least {}", least) : "at most 2**60", value));
}

Cycles parse_cycles(std::string_view text) {
  std::map<std::string_view, std::optional<std::int64_t>> given = {
      {"wait", {}},   {"warmup", {}},     {"active", {}},
      {"repeat", {}}, {"skip_first", {}}, {"skip_first_wait", {}}};
  for (const std::string_view item : split(text, ',')) {
    const auto sides = split(item, '=');
    const auto place = given.find(trim(sides.front()));
    const auto value = parse_integer(trim(sides.back()));
    if (sides.size() != 2 || place == given.end() || place->second || !value) {
      throw std::invalid_argument(fmt::format("\"{}\" is not understood", item));
    }
    place->second = value;
  }
  if (!given["active"]) throw std::invalid_argument("active is missing");
  const auto of = [&](std::string_view name) { return given[name].value_or(0); };
  return {of("wait"),   of("warmup"),     of("active"),
          of("repeat"), of("skip_first"), of("skip_first_wait") != 0};
}

}  // namespace

Schedule schedule(const Cycles& cycles) {
  require_steps("wait", cycles.wait, 0);
  require_steps("warmup", cycles.warmup, 0);
  require_steps("active", cycles.active, 1);
  require_steps("repeat", cycles.repeat, 0);
  require_steps("skip_first", cycles.skip_first, 0);
  const auto action = [cycles](std::int64_t done) {
    if (done < cycles.skip_first) return Action::kNone;
    const std::int64_t since =
        done - cycles.skip_first + (cycles.skip_first_wait ? cycles.wait : 0);
    const std::int64_t length = cycles.wait + cycles.warmup + cycles.active;
    if (cycles.repeat > 0 && since / length >= cycles.repeat) return Action::kNone;
    const std::int64_t place = since % length;
    if (place < cycles.wait) return Action::kNone;
    if (place < cycles.wait + cycles.warmup) return Action::kWarmup;
    return place < length - 1 ? Action::kRecord : Action::kRecordAndSave;
  };
  return {.action = action, .windows = cycles.repeat};
}

Schedule step_range(std::int64_t start, std::int64_t end) {
  require_steps("start", start, 0);
  if (end <= start) {
    throw std::invalid_argument(fmt::format(
        "end must be after start: the steps are start to end-1, and got {} and {}", start, end));
  }
  const auto action = [start, end](std::int64_t step) {
    if (step == start - 1) return Action::kWarmup;
    if (step < start || step >= end) return Action::kNone;
    return step < end - 1 ? Action::kRecord : Action::kRecordAndSave;
  };
  return {.action = action, .by_step_number = true, .windows = 1};
}

Schedule parse_schedule(std::string_view text) {
  const bool is_range = text.find(':') != std::string_view::npos;
  try {
    if (!is_range) return schedule(parse_cycles(text));
    const StepRange range = parse_steps(text);
    return step_range(range.start == StepRange{}.start ? 0 : range.start, range.end);
  } catch (const std::invalid_argument& error) {
    throw Error(is_range ? fmt::format("--steps: {}", error.what())
                         : fmt::format("--schedule: {}. It takes numbers for wait, warmup, active, "
                                       "repeat, skip_first and skip_first_wait, as in "
                                       "wait=2,warmup=1,active=3,repeat=5.",
                                       error.what()));
  }
}

}  // namespace stepscope
