// A C++ phase scope beside the two clock reads that it cannot do without.
#include <benchmark/benchmark.h>

#include <stepscope/stepscope.hpp>

#include "base/clock.hpp"

namespace {

void two_clock_reads(benchmark::State& state) {
  for ([[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(stepscope::monotonic_ns());
    benchmark::DoNotOptimize(stepscope::monotonic_ns());
  }
}

void phase_scope(benchmark::State& state, std::string_view name) {
  stepscope::Run run({.strict = true});
  for ([[maybe_unused]] const auto iteration : state) {
    const auto scope = run.phase(name);
  }
}

}  // namespace

BENCHMARK(two_clock_reads);
BENCHMARK_CAPTURE(phase_scope, built_in, "forward");
BENCHMARK_CAPTURE(phase_scope, own_name, "augment");
