#include "analysis/digest/loader_digest.hpp"

#include <algorithm>
#include <cmath>

namespace stepscope {
namespace {

// Evaluation has a loader of its own.
bool evaluates(const Recording& recording, const Step& step) {
  return std::ranges::count(recording.phases_of(step), kEval, &format::PhaseTime::name) > 0;
}

struct FetchSums {
  void add(const format::Fetch& fetch) {
    count += 1;
    samples += fetch.samples;
    ns += static_cast<double>(fetch.duration_ns);
    cpu_ns += 1e3 * fetch.cpu_us;
  }

  double count = 0;
  double samples = 0;
  double ns = 0;
  double cpu_ns = 0;
};

}  // namespace

std::optional<LoaderDigest> digest_loader(const Recording& recording,
                                          std::span<const Step> steady) {
  const std::int64_t workers = recording.facts.number(format::fact::kLoaderWorkers).value_or(0);
  if (workers <= 0 || steady.empty() || recording.fetches.empty()) return std::nullopt;
  double steps = 0;
  double duration_ns = 0;
  double samples = 0;
  for (const Step& step : steady) {
    if (evaluates(recording, step) || step.clock == Clock::kPending) continue;
    steps += 1;
    duration_ns += static_cast<double>(recording.time_of(step));
    for (const Figure& figure : recording.figures_of(step)) {
      if (figure.kind == Figure::Kind::kWork && figure.name == kSamples) samples += figure.number;
    }
  }
  FetchSums within;
  FetchSums before;
  for (const format::Fetch& fetch : recording.fetches) {
    const auto next = std::ranges::upper_bound(steady, fetch.start_ns, {}, &Step::start_ns);
    if (next == steady.begin()) {
      before.add(fetch);
      continue;
    }
    const Step& step = *(next - 1);
    if (fetch.start_ns < step.start_ns + step.duration_ns && !evaluates(recording, step))
      within.add(fetch);
  }
  // In a short run, workers may have made all batches ahead.
  const FetchSums& sums = within.samples > 0 ? within : before;
  if (sums.samples <= 0 || sums.ns <= 0 || duration_ns <= 0) return std::nullopt;
  const double sample_ns = sums.ns / sums.samples;
  // Workers run ahead, so the steps say better than the fetches how many samples a step takes.
  const double step_samples =
      samples > 0 ? samples / steps : sums.samples / std::min(sums.count, steps);
  const double making_ns = std::min(sample_ns * step_samples, double{format::PhaseTime::kMaxNs});
  return LoaderDigest{workers,
                      std::llround(sums.count),
                      std::llround(sample_ns),
                      std::min(sums.cpu_ns / sums.ns, 1.0),
                      std::min(making_ns * steps / duration_ns / static_cast<double>(workers), 1.0),
                      std::llround(making_ns)};
}

}  // namespace stepscope
