#include "analysis/digest/loader_digest.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace stepscope {

void LoaderSums::FetchSums::add(const model::Fetch& fetch) {
  count += 1;
  samples += fetch.samples;
  ns += static_cast<double>(fetch.duration_ns);
  cpu_ns += static_cast<double>(fetch.cpu_ns);
}

LoaderSums::LoaderSums(const Recording& recording)
    : workers_(recording.facts.number(format::fact::kLoaderWorkers).value_or(0)),
      next_fetch_(recording.fetches.begin()) {}

void LoaderSums::add(const Step& step) {
  // Fetches are stored as they end, so one may have begun in a much earlier step.
  constexpr std::size_t kMostPeriods = 1 << 16;
  if (workers_ <= 0) return;
  if (!first_step_ns_) first_step_ns_ = step.start_ns;
  // Evaluation has a loader of its own.
  if (std::ranges::count(step.phases, kEval, &model::PhaseTotal::name) > 0) return;
  if (!training_.empty() && training_.back().end_ns == step.start_ns) {
    training_.back().end_ns = step.end_ns();
  } else {
    training_.push_back({step.start_ns, step.end_ns()});
    if (training_.size() > kMostPeriods) training_.pop_front();
  }
  add_fetches_before(step.end_ns());
  if (step.clock == Clock::kPending) return;
  steps_ += 1;
  steps_ns_ += static_cast<double>(step.time_ns);
  for (const auto& [name, amount] : step.work) {
    if (name == kSamples) samples_ += amount;
  }
}

void LoaderSums::add_fetches_before(Nanos time_ns) {
  for (; next_fetch_ != std::default_sentinel && next_fetch_->start_ns < time_ns; ++next_fetch_) {
    const model::Fetch& fetch = *next_fetch_;
    const auto period = std::ranges::upper_bound(training_, fetch.start_ns, {}, &Period::end_ns);
    if (fetch.start_ns < first_step_ns_) {
      before_.add(fetch);
    } else if (period != training_.end() && period->start_ns <= fetch.start_ns) {
      within_.add(fetch);
    }
  }
}

std::optional<LoaderDigest> LoaderSums::finish() {
  if (steps_ns_ <= 0) return std::nullopt;
  add_fetches_before(INT64_MAX);
  // In a short run, workers may have made all batches ahead.
  const FetchSums& sums = within_.samples > 0 ? within_ : before_;
  if (sums.samples <= 0 || sums.ns <= 0) return std::nullopt;
  const double sample_ns = sums.ns / sums.samples;
  // Workers run ahead, so the steps say better than the fetches how many samples a step takes.
  const double step_samples =
      samples_ > 0 ? samples_ / steps_ : sums.samples / std::min(sums.count, steps_);
  const double making_ns = std::min(sample_ns * step_samples, double{format::PhaseTime::kMaxNs});
  return LoaderDigest{workers_,
                      std::llround(sums.count),
                      std::llround(sample_ns),
                      std::min(sums.cpu_ns / sums.ns, 1.0),
                      std::min(making_ns * steps_ / steps_ns_ / static_cast<double>(workers_), 1.0),
                      std::llround(making_ns)};
}

}  // namespace stepscope
