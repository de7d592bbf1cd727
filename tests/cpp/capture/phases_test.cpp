#include "support.hpp"

namespace stepscope::test {

TEST(Phases, SelfTimesAndTheRestSumToTheStep) {
  const TempDir dir;
  Scripted run(dir);
  const auto forward = run.enter(kForward);
  run.now += 20 * kMs;
  run.spend(kCommunication, 10 * kMs);
  run.leave(forward);
  run.spend(kBackward, 50 * kMs);
  run.now += 20 * kMs;
  run.step();
  EXPECT_EQ(phases_of(dir.recording(), 0), (PhaseMap{{"forward", 20 * kMs},
                                                     {"communication", 10 * kMs},
                                                     {"backward", 50 * kMs},
                                                     {"other", 20 * kMs}}));
}

TEST(Phases, OneThatSpansStepsIsSplitBetweenThem) {
  const TempDir dir;
  Scripted run(dir);
  const auto eval = run.enter(kEval);
  run.spend(kData, 3);
  run.step();
  run.now += 4;
  run.leave(eval);
  run.now += 5;
  run.step();
  const Recording recording = dir.recording();
  EXPECT_EQ(phases_of(recording, 0), (PhaseMap{{"eval", 3}}));
  EXPECT_EQ(phases_of(recording, 1), (PhaseMap{{"eval", 4}, {"other", 5}}));
}

TEST(Phases, AHangOfAWeekIsKeptExactly) {
  const TempDir dir;
  Scripted run(dir);
  const Nanos week = kSecond * 3600 * 24 * 7;
  run.spend(kData, week);
  run.step();
  EXPECT_EQ(phases_of(dir.recording(), 0), (PhaseMap{{"data", week}}));
}

// Against a model that keeps the open phases in a list, and may leave them in any order.
TEST(Phases, AgreeWithASimpleModelOnAnySequence) {
  EXPECT_TRUE(rc::check([](const std::vector<std::array<std::uint8_t, 3>>& actions) {
    const TempDir dir;
    Scripted run(dir);
    constexpr std::array<NameId, 4> kNames = {kData, kForward, kOptimizer, kGc};
    std::vector<std::pair<Session::Token, NameId>> open;
    std::vector<PhaseMap> expected(1);
    for (const auto& [action, choice, delay] : actions) {
      run.now += delay + 1;
      const NameId current = open.empty() ? NameId{kOther} : open.back().second;
      expected.back()[std::string(kBuiltinNames.at(current))] += delay + 1;
      if (action % 3 == 0) {
        const NameId name = kNames.at(choice % kNames.size());
        open.emplace_back(run.enter(name), name);
      } else if (action % 3 == 1 && !open.empty()) {
        const auto leaving = open.begin() + choice % std::ssize(open);
        run.leave(leaving->first);
        open.erase(leaving);
      } else {
        run.step();
        expected.emplace_back();
      }
    }
    const Recording recording = dir.recording();
    RC_ASSERT(recording.steps.size() == expected.size() - 1);
    for (std::size_t i = 0; i < recording.steps.size(); ++i) {
      RC_ASSERT(phases_of(recording, i) == expected[i]);
    }
  }));
}

}  // namespace stepscope::test
