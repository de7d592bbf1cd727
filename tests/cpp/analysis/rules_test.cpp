// Rules on made-up digests: each problem beside a healthy twin, and the evidence in JSON.
#include "output/json/finding_json.hpp"
#include "support.hpp"

namespace stepscope::test {
namespace {

// A finished rank with 100 steady steps of 10 ms, of which `data_ns` wait for input.
RankDigest made_up_rank(int number, Nanos data_ns = 0) {
  RankDigest rank;
  rank.rank = number;
  rank.attempts.emplace_back().state = State::kFinished;
  rank.attempts[0].history.steps = rank.steady.step_count = rank.steady.timed.count = 100;
  rank.attempts[0].history.duration_ns = rank.steady.duration_ns = rank.steady.timed.ns =
      1000 * kMs;
  rank.steady.phases.add("data", 100 * data_ns);
  rank.steady.phases.add("forward", 1000 * kMs - 100 * data_ns);
  rank.steady.timed.phases = rank.steady.phases;
  rank.all = rank.steady;
  return rank;
}

Report concluded(std::vector<RankDigest> ranks) {
  Report report;
  report.ranks = std::move(ranks);
  conclude(report);
  return report;
}

std::vector<std::string_view> kinds_of(const Report& report) {
  std::vector<std::string_view> kinds(report.findings.size());
  std::ranges::transform(report.findings, kinds.begin(), &Finding::kind);
  return kinds;
}

std::string json_of_verdict(const Report& report) {
  return text_from([&](Output& output) {
    JsonWriter json(output, 0);
    json.object([&] { write_verdict_json(json, report); });
  });
}

RankDigest out_of_memory_rank(std::int64_t reserved) {
  RankDigest rank = made_up_rank(0, 5 * kMs);
  AttemptDigest& attempt = rank.attempts[0];
  attempt.state = State::kFailed;
  Failure& failure = attempt.failure.emplace();
  failure.kind = "OutOfMemoryError";
  failure.step = 100;
  attempt.out_of_memory = OutOfMemory{1024, 4096, reserved, 16384, {{{8, 3}}}};
  return rank;
}

TEST(Rules, OutOfMemoryComesBeforeWhatCostsTimeAndHasItsAdviceInJson) {
  const Report full = concluded({out_of_memory_rank(4608)});
  EXPECT_THAT(kinds_of(full), ElementsAre("out_of_memory", "input_bound"));
  EXPECT_THAT(verdict_of(full), HasSubstr("ran out of memory"));
  const std::string json = json_of_verdict(full);
  EXPECT_THAT(json, HasSubstr("Use a smaller batch"));
  EXPECT_THAT(json, testing::ContainsRegex(R"("batch_shapes": ?\[\[8, ?3\]\])"));

  const Report fragmented = concluded({out_of_memory_rank(8192)});
  EXPECT_EQ(std::get<rules::OutOfMemory>(fragmented.findings[0].evidence).fragmented_bytes, 4096);
  EXPECT_THAT(first_finding(fragmented).advice, HasSubstr("4.00 KiB is reserved but unused"));
}

TEST(Rules, AHangNamesTheRankThatTheOthersWaitFor) {
  const auto job = [](State state) {
    std::vector ranks = {made_up_rank(0), made_up_rank(1), made_up_rank(2)};
    for (RankDigest& rank : ranks) {
      rank.attempts[0].state = state;
      Vitals& vitals = rank.attempts[0].vitals.emplace();
      vitals.step = 100;
      vitals.waiting = rank.rank != 1;
    }
    return concluded(ranks);
  };
  const Report hung = job(State::kHung);
  ASSERT_THAT(kinds_of(hung), ElementsAre("hang"));
  EXPECT_THAT(hung.findings[0].ranks, ElementsAre(1));
  EXPECT_THAT(std::get<rules::Hang>(hung.findings[0].evidence).waiting, ElementsAre(0, 2));
  EXPECT_THAT(kinds_of(job(State::kRunning)), IsEmpty());
}

TEST(Rules, RestartsAreAFindingWhoseAdviceIsAboutTheLargestLoss) {
  const auto job = [](RestartLoss loss, Nanos data_ns = 0) {
    RankDigest rank = made_up_rank(0, data_ns);
    rank.attempts.push_back(rank.attempts[0]);
    rank.attempts[0].loss = loss;
    rank.attempts[1].attempt = 1;
    return concluded({rank});
  };
  EXPECT_THAT(kinds_of(job({.down_ns = 10 * kMs})), IsEmpty());
  const Report down = job({.down_ns = 1000 * kMs});
  EXPECT_EQ(verdict_of(down), "Steps are fine, but restarts have lost 50% of the job's time.");
  EXPECT_THAT(first_finding(down).advice, HasSubstr("restart it automatically"));
  EXPECT_THAT(first_finding(job({.repeated_steps = 40, .repeated_ns = 400 * kMs})).advice,
              HasSubstr("checkpoints more often"));
  // A night between two starts must not hide what slows every step.
  EXPECT_THAT(kinds_of(job({.down_ns = 3600 * kSecond}, 2 * kMs)),
              ElementsAre("input_bound", "restart_loss"));
}

TEST(Rules, InputBoundHasItsCauseAndTheWorkersToUse) {
  using Cause = rules::InputBound::Cause;
  const auto evidence = [](const char* workers, const std::function<void(RankDigest&)>& change) {
    RankDigest rank = made_up_rank(0, 7 * kMs);
    rank.attempts[0].facts.emplace("loader.num_workers", workers);
    rank.attempts[0].facts.emplace("loader.batch_size", "512");
    rank.attempts[0].facts.emplace("cores", "4");
    change(rank);
    const auto input = std::get<rules::InputBound>(concluded({rank}).findings.at(0).evidence);
    return std::pair(input.cause, input.workers.value_or(-1));
  };
  const auto with_samples = [](double per_step) {
    return [=](RankDigest& rank) { rank.steady.timed.work.add("samples", 100 * per_step); };
  };
  const auto with_workers = [](double cpu, double busy) {
    return [=](RankDigest& rank) { rank.loader = LoaderDigest{2, 100, kMs, cpu, busy, 20 * kMs}; };
  };
  EXPECT_EQ(evidence("0", with_samples(8)), std::pair(Cause::kSamples, 3L));
  EXPECT_EQ(evidence("0", with_samples(512)), std::pair(Cause::kPerSampleIndexing, -1L));
  EXPECT_EQ(evidence("2", with_workers(0.1, 1)), std::pair(Cause::kSamples, 7L));
  EXPECT_EQ(evidence("2", with_workers(1, 1)), std::pair(Cause::kSamples, 4L));
  EXPECT_EQ(evidence("2", with_workers(1, 0.2)), std::pair(Cause::kIdleWorkers, -1L));
  const auto at_epoch_starts = [](RankDigest& rank) {
    rank.steady.epoch_starts = 5;
    rank.steady.epoch_start_data_ns = 600 * kMs;
  };
  EXPECT_EQ(evidence("2", at_epoch_starts), std::pair(Cause::kRestarts, -1L));
}

}  // namespace
}  // namespace stepscope::test
