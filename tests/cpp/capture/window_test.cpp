#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <thread>

#include "capture/collectors/slow_steps/slow_steps.hpp"
#include "capture/windows/averages.hpp"
#include "capture/windows/file_capture.hpp"
#include "capture/windows/native_engine.hpp"
#include "capture/windows/window_driver.hpp"
#include "capture/windows/window_observer.hpp"
#include "capture/windows/window_writer.hpp"
#include "fake_clock.hpp"
#include "support.hpp"

namespace stepscope::test {
namespace {

// Stands in for torch: the test makes the calls that its callbacks would.
struct FakeTorch {
  static inline std::atomic<const StepscopeCore*> core = nullptr;
  static constexpr StepscopeBridge kBridge = {
      [](const StepscopeCore* table, int /*with_inputs*/) { core = table; }, [] { core = nullptr; },
      [](std::int64_t /*number*/) { return "float"; }};

  template <typename Inside>
  static void call(const std::string& name, Inside&& inside) {
    const StepscopeCore* table = core;
    const StepscopeCall call{name.c_str(), -1, 1, nullptr, 0, 0};
    void* word = table != nullptr ? table->begin(&call) : nullptr;
    inside();
    if (word == nullptr) return;
    table->end(word);
    table->release(word);
  }
  static void call(const std::string& name) {
    call(name, [] {});
  }
};

struct Profiling : WindowDriver::Client, EngineSource {
  explicit Profiling(const Schedule& schedule, std::int64_t max_events = 1'000'000)
      : budget(make_op_budget(max_events)),
        driver(schedule, {std::shared_ptr<void>(), this}, *this, true) {}

  std::unique_ptr<Engine> make() override {
    return make_native_engine(FakeTorch::kBridge, false, budget);
  }
  void on_window_opened() override {}
  void on_window_closed(std::shared_ptr<Window> window) override {
    if (window) windows.push_back(std::move(window));
  }
  void on_failure(const std::string& message) override { ADD_FAILURE() << message; }

  std::shared_ptr<OpBudget> budget;
  std::vector<std::shared_ptr<Window>> windows;
  WindowDriver driver;
};

struct FakeEngines final : EngineSource {
  std::unique_ptr<Engine> make() override {
    return make_native_engine(FakeTorch::kBridge, false, make_op_budget(1000));
  }
};

// The first and last step of each window of a job whose steps take `step_ms`. The steps that
// `is_slow` picks spend three times as long again in `phase`.
std::vector<std::pair<int, int>> windows_of_job(int steps, Nanos step_ms, bool (*is_slow)(int),
                                                NameId phase = kForward,
                                                const Schedule& schedule = {}) {
  const TempDir dir;
  FakeClock clock;
  const auto engines = [](auto... /*arguments*/) { return std::make_shared<FakeEngines>(); };
  const auto session = Session::start({.dir = dir.path(), .strict = true});
  session->collectors().add("slow_steps", std::make_shared<SlowSteps>(*session));
  session->collectors().add("windows", std::make_shared<OnDemandWindows>(
                                           *session, Frontend{.on_demand_engines = engines}));
  if (schedule.action)
    session->observers().begin({make_window_observer({.schedule = schedule, .engines = engines})});
  for (int step = 0; step < steps; ++step) {
    clock.now += step_ms * kMs;
    const auto token = session->enter(phase, clock.now);
    session->leave(token, clock.now += is_slow(step) ? 3 * step_ms * kMs : 0);
    session->end_step(clock.now);
    session->deliver_steps();
  }
  session->close({});
  session->raise_errors();
  const Recording recording = dir.recording();
  std::vector<std::pair<int, int>> windows;
  windows.reserve(recording.windows.size());
  for (const auto& window : recording.windows)
    windows.emplace_back(window.first_step, window.last_step);
  return windows;
}

std::map<std::string, Average> averages_of(const Capture& capture) {
  Averages averages(false);
  averages.add(capture.timeline());
  std::map<std::string, Average> rows;
  for (const Average& row : averages.rows()) {
    rows[row.name + ((row.flags & Timeline::kOnDevice) != 0 ? " on device" : "")] = row;
  }
  return rows;
}

std::map<std::string, Average> averages_of_events(const std::string& events) {
  const TempDir dir;
  write_file(dir.path() / "t.json", [&](Output& output) { output.print("[{}]", events); });
  return averages_of(*make_file_capture({dir.path() / "t.json"}));
}

std::string span_json(std::string_view category, std::string_view name, int start, int duration,
                      int id = 0) {
  return fmt::format(
      R"({{"ph":"X","cat":"{}","name":"{}","pid":{},"tid":1,"ts":{},"dur":{},"args":{{"External id":{}}}}},)",
      category, name, category == "kernel" || category.starts_with("gpu") ? 0 : 9, start, duration,
      id);
}

}  // namespace

RC_GTEST_PROP(Windows, HoldExactlyTheActiveStepsThatEnded, ()) {
  const auto up_to = [](int least, int most) { return *rc::gen::inRange(least, most + 1); };
  const Cycles cycles{up_to(0, 3), up_to(0, 3), up_to(1, 4),
                      up_to(0, 3), up_to(0, 5), up_to(0, 1) == 1};
  const int count = up_to(0, 40);
  const int first_step = up_to(0, 100);

  std::vector<std::vector<std::string>> expected;
  std::int64_t at = cycles.skip_first - (cycles.skip_first_wait ? cycles.wait : 0);
  for (int cycle = 0; cycles.repeat == 0 || cycle < cycles.repeat; ++cycle) {
    at += cycles.wait + cycles.warmup;
    if (at >= count) break;
    auto& names = expected.emplace_back();
    for (int i = 0; i < cycles.active && at < count; ++i, ++at) {
      names.push_back(fmt::format("ProfilerStep#{}", first_step + at));
      names.push_back(fmt::format("op {}", at));
    }
  }

  Profiling profiling(schedule(cycles));
  for (int done = 0; done <= count; ++done) {
    profiling.driver.begin_step({done, first_step + done});
    FakeTorch::call(fmt::format("op {}", done));  // The last is after the last step.
  }
  profiling.driver.finish(Tail::kCut);
  RC_ASSERT(FakeTorch::core == nullptr);
  std::vector<std::vector<std::string>> recorded;
  for (const auto& window : profiling.windows) {
    const Timeline timeline = window->capture->timeline();
    auto& names = recorded.emplace_back();
    for (const auto& event : timeline.tracks.at(0).events)
      names.push_back(timeline.texts[event.name]);
    RC_ASSERT(window->complete == (std::ssize(names) == 2 * cycles.active));
  }
  RC_ASSERT(recorded == expected);
}

TEST(Windows, CountEveryCallOfEveryThreadAsKeptOrDropped) {
  constexpr int kThreads = 8;
  constexpr int kCalls = 20'000;
  Profiling profiling(step_range(0, 1), 100'000);
  profiling.driver.begin_step({0, 0});
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (int i = 0; i < kCalls; ++i)
        FakeTorch::call(i % 2 == 0 ? "even" : "a longer name, and odd");
    });
  }
  threads.clear();
  profiling.driver.begin_step({1, 1});
  const Capture& capture = *profiling.windows.at(0)->capture;
  auto rows = averages_of(capture);
  const std::int64_t kept = rows["even"].calls + rows["a longer name, and odd"].calls;
  EXPECT_LE(kept, 100'000);
  EXPECT_EQ(kept + static_cast<std::int64_t>(capture.dropped_events()), kThreads * kCalls);
}

TEST(Windows, NamesThatNeverRepeatAreBoundedToo) {
  Profiling profiling(step_range(0, 1), 20'000);
  profiling.driver.begin_step({0, 0});
  for (int i = 0; i < 19'000; ++i) FakeTorch::call(fmt::format("{:0>1000}", i));
  profiling.driver.begin_step({1, 1});
  EXPECT_GT(profiling.windows.at(0)->capture->dropped_events(), 14'000U);
}

TEST(Windows, ARangeMayEndAfterItsWindowIsGone) {
  Profiling profiling(step_range(0, 1));
  profiling.driver.begin_step({0, 0});
  FakeTorch::call("outlives", [&] {
    profiling.driver.begin_step({1, 1});
    EXPECT_EQ(averages_of(*profiling.windows.at(0)->capture)["outlives"].calls, 1);
    profiling.windows.clear();
    Profiling next(step_range(0, 1));  // The thread lets go of its chunk.
    next.driver.begin_step({0, 0});
  });
}

TEST(Averages, SelfTimesSumToTheStep) {
  auto rows = averages_of_events(span_json("user_annotation", "ProfilerStep#1", 0, 100) +
                                 span_json("user_annotation", "forward", 0, 30) +
                                 span_json("cpu_op", "child", 5, 10) +
                                 span_json("user_annotation", "backward", 40, 50));
  EXPECT_EQ(rows["forward"].self_host_ns, 20'000);
  EXPECT_EQ(rows["child"].self_host_ns, 10'000);
  EXPECT_EQ(rows["backward"].self_host_ns, 50'000);
  EXPECT_EQ(rows["ProfilerStep*"].self_host_ns, 20'000);
}

TEST(Averages, ADeviceAnnotationAddsNothingToItsKernels) {
  auto rows = averages_of_events(
      span_json("user_annotation", "mine", 0, 10, 1) + span_json("cpu_op", "aten::mm", 1, 5, 2) +
      span_json("gpu_user_annotation", "mine", 20, 60, 1) + span_json("kernel", "gemm", 20, 30, 2) +
      span_json("kernel", "gemm", 60, 20, 2));
  EXPECT_EQ(rows["mine"].device_ns, 50'000);
  EXPECT_EQ(rows["mine"].self_device_ns, 0);
  EXPECT_EQ(rows["aten::mm"].self_device_ns, 50'000);
  EXPECT_EQ(rows["gemm on device"].calls, 2);
  EXPECT_NE(rows["mine on device"].flags & Timeline::kUserRange, 0);
}

TEST(AutomaticWindows, OpenJustBeforeTheNextSlowStepOnceAMinuteAndThreeTimes) {
  using Steps = std::pair<int, int>;
  const auto every_tenth = [](int step) { return step % 10 == 9; };
  EXPECT_THAT(windows_of_job(200, 100, every_tenth), ElementsAre(Steps(37, 39)));
  EXPECT_THAT(windows_of_job(200, 10'000, every_tenth),
              ElementsAre(Steps(37, 39), Steps(67, 69), Steps(97, 99)));
  EXPECT_THAT(windows_of_job(200, 100, every_tenth, kCheckpoint), IsEmpty());
}

TEST(AutomaticWindows, LastTwentyStepsAtMostAndGiveWayToASchedule) {
  using Steps = std::pair<int, int>;
  const auto irregular = [](int step) { return step == 10 || step == 14 || step == 20; };
  EXPECT_THAT(windows_of_job(50, 100, irregular), ElementsAre(Steps(21, 40)));
  EXPECT_THAT(windows_of_job(50, 100, irregular, kForward, step_range(26, 28)),
              ElementsAre(Steps(21, 24), Steps(26, 27)));
}

}  // namespace stepscope::test
