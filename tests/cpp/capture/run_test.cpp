#include <thread>

#include "stepscope/stepscope.hpp"
#include "support.hpp"

namespace stepscope::test {

TEST(CppRun, RecordsPhasesMetricsAndWork) {
  const TempDir dir;
  {
    stepscope::Run run({.dir = dir.path(), .first_step = 3});
    {
      const auto scope = run.phase("augment");
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    std::thread([&] { const auto ignored = run.phase("elsewhere"); }).join();
    run.log("train/loss", 0.3);
    run.step({{"samples", 32}});
    EXPECT_THROW(run.log("", 1), std::invalid_argument);
  }
  const Recording recording = dir.recording();
  EXPECT_EQ(recording.state, State::kFinished);
  EXPECT_EQ(recording.steps.front().step, 3);
  EXPECT_THAT(phases_of(recording, 0),
              ElementsAre(testing::Pair("augment", testing::Ge(2 * kMs)), testing::Key("other")));
  std::map<std::string, double> figures;
  for (const Step& step : recording.steps) {
    for (const auto& [name, value] : step.work) figures[recording.names[name]] = value;
    for (const auto& [name, value] : step.metrics) figures[recording.names[name]] = value;
  }
  EXPECT_EQ(figures, (std::map<std::string, double>{{"samples", 32}, {"train/loss", 0.3}}));
}

TEST(CppRun, AnExceptionFailsTheAttempt) {
  const TempDir dir;
  const auto train = [&] {
    stepscope::Run run({.dir = dir.path()});
    const auto outer = run.phase("outer");
    const auto inner = run.phase("backward");
    throw std::runtime_error("out of memory");
  };
  EXPECT_THROW(train(), std::runtime_error);
  EXPECT_EQ(dir.recording().state, State::kFailed);
  EXPECT_EQ(dir.recording().failure.value_or(Failure{}).phase, "backward");
}

TEST(CppRun, ExitWithoutDestructorsIsAFinish) {
  const TempDir dir;
  const auto train = [&] {
    stepscope::Run run({.dir = dir.path()});
    run.step();
    std::exit(0);
  };
  EXPECT_EXIT(train(), testing::ExitedWithCode(0), "");
  EXPECT_EQ(dir.recording().state, State::kFinished);
}

TEST(CppRun, DisabledItMakesNoFile) {
  const TempDir dir;
  stepscope::Run run({.dir = dir.path() / "run", .enabled = false});
  const auto scope = run.phase("forward");
  run.step();
  EXPECT_TRUE(fs::is_empty(dir.path()));
}

TEST(CppRun, OnlyAStrictOneThrowsForItsOwnFailures) {
  EXPECT_NO_THROW(stepscope::Run({.dir = "/dev/null/run"}).step());
  EXPECT_THROW(stepscope::Run({.dir = "/dev/null/run", .strict = true}), Error);
}

}  // namespace stepscope::test
