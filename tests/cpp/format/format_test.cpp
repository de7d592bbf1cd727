#include <fcntl.h>

#include <thread>

#include "format/file_header.hpp"
#include "support.hpp"

namespace stepscope::test {

class Storages : public testing::TestWithParam<const char*> {
  void SetUp() override { ::setenv("STEPSCOPE_MIRROR", GetParam(), 1); }
  void TearDown() override { ::unsetenv("STEPSCOPE_MIRROR"); }
};

TEST_P(Storages, KeepEveryStepAcrossSegmentsAndTheLatestSpans) {
  const TempDir dir;
  constexpr int kSteps = 120'000;
  Scripted(dir).steps(kSteps, 1, 2);
  const Recording recording = dir.recording();
  ASSERT_EQ(recording.steps.size(), kSteps);
  EXPECT_TRUE(path_exists(dir.path() / "rank0/attempt0/steps.2"));
  EXPECT_THAT(recording.warnings, IsEmpty());
  const Nanos start = recording.steps.front().start_ns;
  for (std::int64_t i = 0; const Step& step : recording.steps) {
    ASSERT_EQ(std::pair(step.step, step.start_ns), std::pair(i, start + 3 * i));
    ++i;
  }
  const auto spans = all_of(recording.recent_spans);
  ASSERT_EQ(spans.size(), format::kRingCapacity - 1);
  EXPECT_TRUE(std::ranges::is_sorted(spans, {}, &model::PhaseSpan::start_ns));
  EXPECT_EQ(spans.back().start_ns, recording.steps.back().start_ns + 1);
}

TEST_P(Storages, AreWholeAtAnyMomentOfWriting) {
  const TempDir dir;
  Scripted run(dir);
  std::jthread reader([&](const std::stop_token& stop) {
    do {
      const Recording recording = dir.recording();
      EXPECT_THAT(recording.warnings, IsEmpty());
      if (!recording.steps.empty()) {
        EXPECT_EQ(recording.steps.back().step + 1, std::ssize(recording.steps));
      }
    } while (!stop.stop_requested());
  });
  run.steps(200'000, 1, 2);
  run.session->close({});
}

INSTANTIATE_TEST_SUITE_P(DirectAndMirrored, Storages, testing::Values("0", "1"));

TEST(Format, ARecordOfAnUnknownKindIsSkipped) {
  const TempDir dir;
  Recorder recorder([](const std::exception_ptr& error) { FAIL() << disk_warning(error, ""); });
  recorder.open(dir.path(), 0);
  recorder.write_values(format::Kind{999}, 0, std::array{format::Value{1, 2}});
  recorder.write_step({7, 1, 0, 0, 0, 0}, {}, {});
  const Recording recording = dir.recording();
  EXPECT_EQ(recording.steps.front().step, 7);
  EXPECT_THAT(recording.warnings, IsEmpty());
}

TEST(Format, DamageGivesAWarningAndNeverAWrongStep) {
  EXPECT_TRUE(rc::check([] {
    const TempDir dir;
    Scripted(dir).steps(20, 5, 6);
    const File file(dir.path() / "rank0/attempt0/steps.0", O_RDWR);
    const auto at = *rc::gen::resize(
        100, rc::gen::inRange<std::size_t>(sizeof(format::FileHeader), file.size()));
    if (*rc::gen::arbitrary<bool>()) {
      fs::resize_file(file.path(), at);
    } else {
      std::uint8_t byte = 0;
      file.read_at(at, &byte, 1);
      byte ^= *rc::gen::nonZero<std::uint8_t>();
      file.write_at(at, &byte, 1);
    }
    const Recording recording = dir.recording();
    RC_ASSERT(recording.warnings.size() == 1U);
    RC_ASSERT(recording.steps.size() < 20U);
    for (const Step& step : recording.steps) RC_ASSERT(step.duration_ns == 11);
  }));
}

TEST(Format, StepsSurviveTheLossOfTheEventsFile) {
  const TempDir dir;
  Scripted(dir).steps(3, 5, 6);
  fs::remove(dir.path() / "rank0/attempt0/events");
  EXPECT_EQ(dir.recording().steps.size(), 3);
  EXPECT_THAT(sentences(dir.recording().warnings),
              ElementsAre(HasSubstr("how it ended is not known")));
}

TEST(Format, ALaterVersionIsRefused) {
  const TempDir dir;
  Scripted(dir).step();
  const std::uint32_t version = format::kVersion + 1;
  File(dir.path() / "rank0/attempt0/steps.0", O_RDWR)
      .write_at(offsetof(format::FileHeader, version), &version, sizeof version);
  EXPECT_THROW(dir.recording(), format::NewerFormat);
}

TEST(Format, AnotherHostIsJudgedByItsHeartbeat) {
  const TempDir dir;
  Scripted(dir, {.placement = {}, .facts = {{"host", "elsewhere"}}}).step();
  const File events(dir.path() / "rank0/attempt0/events", O_RDWR);
  format::StatusPage page{};
  events.read_at(0, &page, sizeof page);
  page.outcome = format::Outcome::kOpen;
  events.write_at(0, &page, sizeof page);
  EXPECT_EQ(dir.recording().state, State::kRunning);
  page.heartbeat_wall_ns -= 60 * kSecond;
  events.write_at(0, &page, sizeof page);
  EXPECT_EQ(dir.recording().state, State::kUnreachable);
}

TEST(Format, AProcessThatDiedBeforeItNamedItsHostWasKilled) {
  const TempDir dir;
  Scripted(dir, {}).step();
  const fs::path attempt = dir.path() / "rank0/attempt0";
  const File events(attempt / "events", O_RDWR);
  format::StatusPage page{};
  events.read_at(0, &page, sizeof page);
  page.outcome = format::Outcome::kOpen;
  fs::resize_file(attempt / "steps.0", 0);
  for (const Nanos heartbeat : {page.heartbeat_wall_ns, Nanos{0}}) {
    page.heartbeat_wall_ns = heartbeat;
    events.write_at(0, &page, sizeof page);
    EXPECT_EQ(dir.recording().state, State::kKilled);
  }
}

}  // namespace stepscope::test
