#include "live/slow_steps.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include "base/statistics.hpp"
#include "base/text.hpp"
#include "format/slowness.hpp"

namespace stepscope {
namespace {

// Asking the kernel after every short step would cost more than all else.
constexpr Nanos kUsagePeriod = 8 * kMillisecond;
constexpr std::size_t kMostSpans = 128;
constexpr std::size_t kMostStacks = 3;

Nanos to_ns(timeval time) { return time.tv_sec * kSecond + time.tv_usec * 1000; }

// As many of the innermost frames as a record holds.
std::string stack_text(std::string_view phase, std::span<const std::string> frames) {
  const std::string head = printable(phase.substr(0, 256));
  std::string text;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    if (head.size() + text.size() + frame->size() >= format::kMaxTextBytes) break;
    text.insert(0, "\n" + *frame);
  }
  return head + text;
}

}  // namespace

bool SlowSteps::on_step_ending(Nanos now) {
  const Session::EndedStep step = session_.ended_step();
  const std::uint32_t ordinal = session_.steps_ended();
  const Nanos start = session_.recorder().ring().pulse().step_start_ns;
  Nanos duration = 0;
  for (const format::PhaseTime time : step.phases) duration += time.ns();
  // A window's own cost is no news.
  const bool judged =
      (step.flags & (format::kProfiled | format::kAutoCaptured)) != format::kProfiled;
  const bool slow = judged && pace_ns_ > 0 && duration >= suspicion_threshold(pace_ns_);
  const bool kept = slow && may_keep(now);

  if (std::exchange(previous_was_kept_, kept)) keep_spans(ordinal - 1, start);
  if (kept || now - used_.wall_ns >= kUsagePeriod) {
    const format::Usage usage = take_usage(now);
    if (kept && usage.cpu_ns >= 0) session_.recorder().write_usage(ordinal, usage);
  }
  if (kept) {
    keep_spans(ordinal, previous_start_ns_);
    keep_stacks(start);
  }
  previous_start_ns_ = start;
  const bool unexplained = slow && is_unexplained(step, duration);
  if (judged) learn(duration, step.size);
  return unexplained;
}

// Since the last call. It makes no sense, and may be negative, if training has changed threads.
format::Usage SlowSteps::take_usage(Nanos now) {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  const format::Usage before =
      std::exchange(used_, {now, to_ns(usage.ru_utime) + to_ns(usage.ru_stime), usage.ru_minflt,
                            usage.ru_majflt, usage.ru_nvcsw, usage.ru_nivcsw});
  const Nanos wall = now - before.wall_ns;
  return {wall,
          std::min(used_.cpu_ns - before.cpu_ns, wall),
          used_.minor_faults - before.minor_faults,
          used_.major_faults - before.major_faults,
          used_.voluntary_switches - before.voluntary_switches,
          used_.involuntary_switches - before.involuntary_switches};
}

bool SlowSteps::may_keep(Nanos now) {
  if (allowance_ == kAllowance) allowed_ns_ = now;
  const Nanos earned = (now - allowed_ns_) / kAllowancePeriod;
  allowed_ns_ += earned * kAllowancePeriod;
  allowance_ = static_cast<int>(std::min<Nanos>(allowance_ + earned, kAllowance));
  if (allowance_ == 0) return false;
  --allowance_;
  return true;
}

void SlowSteps::keep_spans(std::uint32_t ordinal, Nanos since) {
  std::vector<format::Span> spans = session_.spans_since(since);
  if (spans.size() > kMostSpans) {
    std::ranges::nth_element(spans, spans.begin() + kMostSpans, std::greater{},
                             [](const format::Span& span) { return span.time.ns(); });
    spans.resize(kMostSpans);
  }
  session_.recorder().write_spans(ordinal, spans);
}

// The latest of each phase: the longer a step has overrun, the surer a stack is of the cause.
void SlowSteps::keep_stacks(Nanos step_start) {
  if (stacks_ == nullptr) return;
  const auto samples = stacks_->take(StackReader::Purpose::kOverrun);
  std::vector<const StackReader::Sample*> chosen;
  for (auto sample = samples.rbegin(); sample != samples.rend(); ++sample) {
    const bool is_new = std::ranges::count(chosen, sample->phase, &StackReader::Sample::phase) == 0;
    if (sample->pulse.step_start_ns == step_start && !sample->threads.empty() && is_new &&
        chosen.size() < kMostStacks) {
      chosen.insert(chosen.begin(), &*sample);
    }
  }
  for (const StackReader::Sample* sample : chosen) {
    session_.recorder().write_stack(
        session_.steps_ended(),
        stack_text(session_.name_of(sample->phase), sample->threads.front().frames));
  }
}

bool SlowSteps::is_unexplained(const Session::EndedStep& step, Nanos duration) const {
  if (learnt_ < 5 || duration < incident_threshold(pace_ns_)) return false;
  auto sizes = sizes_;
  const auto known = std::span(sizes).first(std::min(learnt_, kRecent));
  std::ranges::sort(known);
  if (step.size > kMoreWork * known[known.size() / 2]) return false;

  double explained = 0;
  for (const format::Value& wait : step.waits) explained += wait.number;
  for (const format::PhaseTime time : step.phases) {
    const NameId name = time.name();
    const bool epoch_start = name == kData && (step.flags & format::kOpenedLoader) != 0;
    if (epoch_start || name == kGc || name == kCommunication || PhaseStack::is_absorbing(name)) {
      explained += static_cast<double>(time.ns());
    }
  }
  return 2 * explained < static_cast<double>(duration - pace_ns_);
}

// The first step is warm-up, and of the next few the shortest is the best guess.
void SlowSteps::learn(Nanos duration, double size) {
  constexpr std::size_t kFew = 4;
  if (session_.steps_ended() == 0) return;
  durations_.at(learnt_ % kRecent) = duration;
  sizes_.at(learnt_ % kRecent) = size;
  if (++learnt_ > kRecent && learnt_ % 8 != 0) return;
  auto durations = durations_;
  const auto known = std::span(durations).first(std::min(learnt_, kRecent));
  pace_ns_ = std::max<Nanos>(learnt_ < kFew ? std::ranges::min(known) : median(known), 1);
  session_.recorder().ring().set_pace(pace_ns_);
}

}  // namespace stepscope
