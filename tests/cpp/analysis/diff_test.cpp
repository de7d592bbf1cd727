#include <array>
#include <cmath>
#include <random>

#include "analysis/compare/diff_noise.hpp"
#include "support.hpp"

namespace stepscope::test {

// A shared machine: each run has a level of its own, and spells in which it is half as fast.
class SharedMachine {
 public:
  std::vector<StepTimes> runs(int count, double slowdown) {
    std::vector<StepTimes> all(static_cast<std::size_t>(count));
    for (StepTimes& times : all) {
      std::vector<double> run;
      const double level = 1e7 * slowdown * (1 + 0.15 * uniform());
      bool disturbed = uniform() < 0.3;
      for (int step = 0; step < 60; ++step) {
        if (uniform() < (disturbed ? 0.1 : 0.05)) disturbed = !disturbed;
        run.push_back(level * (disturbed ? 2 : 1) * (1 + 0.1 * uniform()));
      }
      times = step_times_of(run);
    }
    return all;
  }

 private:
  double uniform() { return std::ldexp(static_cast<double>(random_()), -32); }

  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same cases each time
};

TEST(Diff, NoiseIsNoVerdictAndASlowdownIsNeverSame) {
  SharedMachine machine;
  for (const int runs : {1, 2, 5}) {
    int false_alarms = 0;
    for (int pair = 0; pair < 200; ++pair) {
      const auto before = machine.runs(runs, 1);
      const Verdict verdict = judge_times(before, machine.runs(runs, 1), false).verdict;
      if (verdict == Verdict::kSlower || verdict == Verdict::kFaster) ++false_alarms;
      EXPECT_NE(judge_times(before, machine.runs(runs, 1.3), false).verdict, Verdict::kSame);
    }
    EXPECT_LE(false_alarms, 10);
  }
}

TEST(Diff, TheSameMedianIsNotEnough) {
  const std::array before = {step_times_of(std::vector<double>(40, 100))};
  std::vector<double> after(40, 101);
  const auto verdict = [&](bool work_changed) {
    return judge_times(before, std::array{step_times_of(after)}, work_changed).verdict;
  };
  EXPECT_EQ(verdict(false), Verdict::kSame);
  EXPECT_EQ(verdict(true), Verdict::kInconclusive);
  for (std::size_t step = 0; step < 40; step += 10) after[step] = 400;
  EXPECT_EQ(verdict(false), Verdict::kInconclusive);
}

TEST(Diff, OneStepShowsOnlyALargeChange) {
  const auto verdict = [](double after) {
    const auto one_step = [](double ns) { return std::array{step_times_of({&ns, 1})}; };
    return judge_times(one_step(100), one_step(after), false).verdict;
  };
  EXPECT_EQ(verdict(100), Verdict::kSame);
  EXPECT_EQ(verdict(140), Verdict::kInconclusive);
  EXPECT_EQ(verdict(160), Verdict::kSlower);
}

}  // namespace stepscope::test
