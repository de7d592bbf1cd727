// Writes a data-parallel run of any size through the real recorder, on a made-up clock.
//
//   make_run DIR RANKS STEPS
//
// Rank 2/3 * RANKS is late in every step. Rank 1/3 * RANKS has one long collection, in the middle.
#include <fmt/format.h>

#include <random>

#include "base/log.hpp"
#include "base/text.hpp"
#include "capture/session/session.hpp"
#include "format/slowness.hpp"

namespace stepscope {
namespace {

constexpr int kRanksOnAHost = 8;

void record_rank(const fs::path& dir, int rank, int ranks, std::int64_t steps) {
  ProcessInfo setting{{rank, ranks, kRanksOnAHost},
                      {{"host", fmt::format("node{:03}", rank / kRanksOnAHost)}}};
  const auto session =
      Session::start({.dir = dir, .strict = true, .describe = [&] { return setting; }});
  session->open();
  std::minstd_rand noise(static_cast<unsigned>(rank + 1));
  Nanos now = monotonic_ns();
  session->begin_first_step(now);
  const auto spend = [&](NameId phase, Nanos ns) {
    const auto token = session->enter(phase, now);
    session->leave(token, now += ns + static_cast<Nanos>(noise()) % (ns / 20 + 1));
  };
  for (std::int64_t step = 0; step < steps; ++step) {
    const Nanos pause = step == steps / 2 ? 900 * kMillisecond : 0;
    const Nanos end = now + (ranks > 1 ? 130 : 104) * kMillisecond + pause;
    spend(kData, kMillisecond);
    spend(kForward, (ranks > 1 && rank == 2 * ranks / 3 ? 55 : 30) * kMillisecond);
    if (pause > 0 && rank == ranks / 3) spend(kGc, pause * 20 / 21);
    const auto backward = session->enter(kBackward, now);
    if (session->begin_wait(now += 60 * kMillisecond, false)) session->end_wait(now = end, false);
    session->leave(backward, now);
    spend(kOptimizer, 8 * kMillisecond);
    session->samples() = 32;
    if (rank == 0) session->log("loss", 1 + 100.0 / static_cast<double>(step + 20));
    session->end_step(now);
  }
  session->close({});
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) try {
  using namespace stepscope;
  const auto ranks = argc == 4 ? parse_integer<int>(argv[2]) : std::nullopt;
  const auto steps = argc == 4 ? parse_integer(argv[3]) : std::nullopt;
  if (!ranks || !steps) throw Error("usage: make_run DIR RANKS STEPS");
  for (int rank = 0; rank < *ranks; ++rank) record_rank(argv[1], rank, *ranks, *steps);
} catch (const std::exception& error) {
  stepscope::tell(error.what());
  return 2;
}
