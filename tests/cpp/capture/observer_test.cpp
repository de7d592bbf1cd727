#include "base/output_file.hpp"
#include "capture/collectors/memory/host_memory.hpp"
#include "capture/sinks/tensorboard/crc32c.hpp"
#include "stepscope/stepscope.hpp"
#include "support.hpp"

namespace stepscope::test {
namespace {

struct Witness : Observer {
  explicit Witness(std::vector<std::string>& shared, std::string failing_call = "")
      : calls(shared), fails_in(std::move(failing_call)) {}

  void note(const std::string& call) {
    calls.push_back(call);
    if (call == fails_in) throw std::out_of_range(call);
  }
  void on_train_begin(stepscope::Run& run) override { note(fmt::format("begin {}", run.rank())); }
  void on_step_end(const Info& info) override {
    note(fmt::format("step {} {}", info.step, info.metrics.at(0).first));
  }
  void on_display(const Info& info) override {
    note(fmt::format("display {}", info.metrics.at(0).second));
  }
  void on_checkpoint(const Info& info) override { note(info.path); }
  void on_train_end(stepscope::Run& /*run*/) override { note("end"); }

  std::vector<std::string>& calls;
  std::string fails_in;
};

}  // namespace

TEST(CppObservers, AreToldInOrderWithMemoryWhereverThatStands) {
  const TempDir dir;
  std::vector<std::string> calls;
  {
    stepscope::Run run(
        {.dir = dir.path(),
         .observers = {std::make_shared<Witness>(calls), std::make_shared<DeviceMemoryObserver>()},
         .first_step = 7});
    run.step();
    run.display({{"valid/loss", 2}});
    run.checkpoint("saved");
  }
  EXPECT_THAT(calls, ElementsAre("begin 0", "step 7 memory/host/rss", "display 2", "saved", "end"));
}

TEST(CppObservers, ThoseThatBeganAreEndedWhenAnotherFailsToBegin) {
  const TempDir dir;
  std::vector<std::string> calls;
  const RunOptions options{
      .dir = dir.path(),
      .observers = {std::make_shared<Witness>(calls), std::make_shared<Witness>(calls, "begin 0")}};
  EXPECT_THROW(stepscope::Run{options}, std::out_of_range);
  EXPECT_THAT(calls, ElementsAre("begin 0", "begin 0", "end"));
  EXPECT_EQ(dir.recording().state, State::kFailed);
}

TEST(CppObservers, CloseThrowsWhatEndingThrew) {
  const TempDir dir;
  std::vector<std::string> calls;
  stepscope::Run run({.dir = dir.path(), .observers = {std::make_shared<Witness>(calls, "end")}});
  EXPECT_THROW(run.close(), std::out_of_range);
  EXPECT_NO_THROW(run.close());
}

TEST(CppObservers, AProfilerWithoutTheBridgeSaysWhatToLink) {
  const TempDir dir;
  stepscope::Run({.dir = dir.path(), .observers = {std::make_shared<ProfilerObserver>()}}).step();
  EXPECT_THAT(sentences(dir.recording().warnings), ElementsAre(HasSubstr("stepscope::torch")));
}

TEST(Crc32c, HasItsCheckValue) { EXPECT_EQ(crc32c("123456789"), 0xE3069283U); }

TEST(HostHeadroom, IsTheLeastOfTheHostAndEveryCgroupAbove) {
  const TempDir root;
  const auto put = [&](const char* path, std::string_view text) {
    write_file(root.path() / path, [&](Output& output) { output.write(text); });
  };
  EXPECT_EQ(host_headroom(root.path()), std::nullopt);
  put("proc/meminfo", "MemTotal: 100 kB\nMemAvailable:   50 kB\n");
  put("proc/self/cgroup", "4:cpu,memory:/old\n0::/job/step\n");
  put("sys/fs/cgroup/job/step/memory.max", "max\n");
  put("sys/fs/cgroup/job/step/memory.current", "5\n");
  EXPECT_EQ(host_headroom(root.path()), 50 * 1024);
  put("sys/fs/cgroup/job/memory.max", "9000\n");
  put("sys/fs/cgroup/job/memory.current", "8000\n");
  put("sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file 2000\nactive_file 1000\n");
  EXPECT_EQ(host_headroom(root.path()), 4000);
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", "2500\n");
  EXPECT_EQ(host_headroom(root.path()), 500);
}

}  // namespace stepscope::test
