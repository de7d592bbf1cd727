#include <array>

#include "capture/record/recorder.hpp"
#include "support.hpp"

namespace stepscope::test {
namespace {

// Writes a step log record by record. Step n has ordinal n, and takes 10 ns.
class RawLog {
 public:
  explicit RawLog(const TempDir& dir) { recorder.open(dir.path(), 0); }

  void steps(std::size_t count, std::uint8_t flags = 0) {
    for (; count > 0; --count, ++next_) {
      recorder.write_step({next_, 1000 + 10 * Nanos{next_}, next_, flags, 0, 0},
                          std::array{format::PhaseTime::of(kForward, 10)}, {});
    }
  }

  void amend(format::Kind kind, std::uint32_t step, NameId name, double number) {
    recorder.write_values(kind, step, std::array{format::Value{name, number}});
  }

  Recorder recorder{[](const std::exception_ptr& error) { FAIL() << disk_warning(error, ""); }};

 private:
  std::uint32_t next_ = 0;
};

}  // namespace

TEST(RunReader, LateRecordsJoinTheirOwnStep) {
  const TempDir dir;
  RawLog log(dir);
  const NameId loss = log.recorder.intern("loss").value_or(kOther);
  log.steps(500, format::kAwaitsDevice);
  log.amend(format::Kind::kMetrics, 0, loss, 1);
  log.amend(format::Kind::kMetrics, 0, loss, 2);
  log.amend(format::Kind::kFinalMetrics, 0, loss, 3);
  log.amend(format::Kind::kDevicePhases, 2, kBackward, 70);
  log.steps(500, format::kAwaitsDevice);

  const std::vector<Step> steps = all_of(dir.recording().steps);
  ASSERT_EQ(steps.size(), 1000);
  EXPECT_THAT(steps[0].metrics, ElementsAre(testing::FieldsAre(loss, 2)));
  EXPECT_EQ(std::pair(steps[1].clock, steps[1].time_ns), std::pair(Clock::kHost, Nanos{10}));
  EXPECT_EQ(std::pair(steps[2].clock, steps[2].time_ns), std::pair(Clock::kDevice, Nanos{70}));
  for (const Step& step : std::span(steps).subspan(3)) {
    ASSERT_EQ(step.clock, Clock::kPending);
    ASSERT_TRUE(step.metrics.empty() && step.device_phases.empty());
  }
}

TEST(RunReader, EveryPassOverALiveJobSeesTheSameSteps) {
  const TempDir dir;
  Scripted run(dir);
  run.steps(5, 1, 2);
  const Recording recording = dir.recording();
  run.steps(5, 1, 2);
  EXPECT_EQ(all_of(recording.steps).size(), 5);
  run.session->close({});
  EXPECT_EQ(all_of(recording.steps).size(), 5);
  EXPECT_EQ(all_of(dir.recording().steps).size(), 10);
}

TEST(RunReader, ARunThatIsTooLongToKeepNeedsItsFiles) {
  const TempDir dir;
  Scripted(dir).steps(30'000, 1, 2);
  // Each has more than a megabyte, so that together they fill what a process keeps.
  std::vector<Recording> opened(16);
  for (Recording& recording : opened) recording = dir.recording();
  EXPECT_EQ(all_of(opened.back().steps).size(), 30'000);
  fs::remove_all(dir.path() / "rank0");
  EXPECT_EQ(all_of(opened.front().steps).size(), 30'000);
  EXPECT_THAT([&] { all_of(opened.back().steps); },
              testing::ThrowsMessage<Error>(HasSubstr("was changed or removed")));
}

}  // namespace stepscope::test
