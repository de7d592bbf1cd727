#include "api/wiring.hpp"
#include "capture/collectors/watchdog/stall_recorder.hpp"
#include "support.hpp"

namespace stepscope::test {
namespace {

// Logs its calls, and runs `in_step` when a step ends.
class LoggingCollector final : public Collector {
 public:
  LoggingCollector(std::vector<std::string>& calls, std::function<void()> in_step)
      : calls_(calls), in_step_(std::move(in_step)) {}
  ~LoggingCollector() override { calls_.emplace_back("destroyed"); }

  void on_open() override { calls_.emplace_back("open"); }
  void on_step_ending(Nanos /*now*/) override {
    in_step_();
    calls_.emplace_back("step");
  }
  void on_next_step() override { calls_.emplace_back("next"); }
  void on_renumbered() override { calls_.emplace_back("renumbered"); }
  void on_closing(const Ending& /*ending*/) override { calls_.emplace_back("closing"); }
  void on_close() override { calls_.emplace_back("close"); }

 private:
  std::vector<std::string>& calls_;
  std::function<void()> in_step_;
};

// The calls that a collector gets in two steps.
std::vector<std::string> calls_in_run(const TempDir& dir, void (*in_step)(Session&)) {
  std::vector<std::string> calls;
  const auto session = start_session({.dir = dir.path()}, {});
  session->collectors().add("mine",
                            std::make_shared<LoggingCollector>(calls, [&] { in_step(*session); }));
  session->set_step(5);
  for (int step = 0; step < 2; ++step) {
    session->end_step(monotonic_ns());
    session->deliver_steps();
  }
  session->close({});
  EXPECT_EQ(session->collectors().find<LoggingCollector>(), nullptr);
  return calls;
}

}  // namespace

TEST(Collectors, GetEveryEventInOrderAndMayLogForTheStep) {
  const TempDir dir;
  const auto log = [](Session& session) {
    EXPECT_NE(session.collectors().find<LoggingCollector>(), nullptr);
    session.log("mine", 1);
  };
  EXPECT_THAT(calls_in_run(dir, log), ElementsAre("renumbered", "open", "step", "next", "step",
                                                  "next", "closing", "close", "destroyed"));
  EXPECT_EQ(all_of(dir.recording().steps).at(0).metrics.size(), 1);
}

TEST(Collectors, OneThatThrowsGivesOneWarningAndIsStillClosed) {
  const TempDir dir;
  EXPECT_THAT(calls_in_run(dir, [](Session&) { throw std::runtime_error("broken"); }),
              ElementsAre("renumbered", "open", "closing", "close", "destroyed"));
  EXPECT_EQ(dir.recording().steps.size(), 2);
  EXPECT_THAT(sentences(dir.recording().warnings),
              ElementsAre(HasSubstr("`mine` has stopped: broken")));
}

TEST(Collectors, OneThatClosesTheSessionOutlivesItsCall) {
  const TempDir dir;
  EXPECT_THAT(calls_in_run(dir, [](Session& session) { session.close({}); }),
              ElementsAre("renumbered", "open", "closing", "close", "step", "destroyed"));
}

TEST(DiskWarning, TakesItsRemedyFromErrnoAndNotFromTheText) {
  const auto warning = [](const auto& error) {
    return disk_warning(std::make_exception_ptr(error), "Nothing is recorded");
  };
  EXPECT_THAT(warning(FileError("Speicher voll", ENOSPC)), HasSubstr("Free some space"));
  EXPECT_THAT(warning(FileError("x", EMFILE)), HasSubstr("ulimit -n"));
  EXPECT_THAT(warning(Error("No space left on device")), HasSubstr("Choose a run directory"));
}

TEST(Stalls, AreStoredAfterASecondAndAtDoublingIntervalsButNotInAPause) {
  const TempDir dir;
  Scripted job(dir);
  StallRecorder stalls(*job.session, nullptr);
  const auto stored_ms_after = [&](Nanos ms) {
    stalls.check(job.now + ms * kMs);
    const auto stored = format::read_stall(job.session->attempt_dir());
    return stored ? stored->stall.idle_ns / kMs : 0;
  };
  const auto pause = job.enter(kPaused);
  EXPECT_EQ(stored_ms_after(5000), 0);
  job.now += 5 * kSecond;
  job.leave(pause);
  EXPECT_EQ(stored_ms_after(999), 0);
  EXPECT_EQ(stored_ms_after(1000), 1000);
  EXPECT_EQ(stored_ms_after(1999), 1000);
  EXPECT_EQ(stored_ms_after(2000), 2000);
  EXPECT_EQ(stored_ms_after(3999), 2000);
  EXPECT_EQ(stored_ms_after(4000), 4000);
}

}  // namespace stepscope::test
