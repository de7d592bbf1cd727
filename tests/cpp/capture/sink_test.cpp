#include <fmt/format.h>

#include <future>

#include "capture/sinks/sink_observer.hpp"
#include "capture/sinks/sink_queue.hpp"
#include "stepscope/run.hpp"
#include "support.hpp"

namespace stepscope::test {
namespace {

// Writes a line for each record to the file `lines`.
class LineSink final : public Sink {
 public:
  explicit LineSink(const fs::path& dir) : path_(dir / "lines") {}

  void write(const SinkRecord& record) override {
    constexpr std::array kKinds = {"step", "display", "restart"};
    text_ += fmt::format("{} {}", kKinds.at(static_cast<std::size_t>(record.kind)), record.step);
    for (const auto& [name, number] : record.metrics) text_ += fmt::format(" {}={}", name, number);
    for (const auto& [name, ns] : record.phases_ns) text_ += fmt::format(" {}", name);
    text_ += "\n";
  }
  void flush() override { replace_small_file(path_, text_); }

 private:
  fs::path path_;
  std::string text_;
};

// Counts records, and runs `in_flush` after each batch.
struct CountingSink final : Sink {
  CountingSink(int& counter, std::function<void()> work)
      : count(counter), in_flush(std::move(work)) {}

  void write(const SinkRecord& /*record*/) override { ++count; }
  void flush() override { in_flush(); }

  int& count;
  std::function<void()> in_flush;
};

}  // namespace

TEST(Sinks, GetTheStepsThatWereAskedForAndEachRestart) {
  const TempDir dir;
  {
    stepscope::Run run(
        {.dir = dir.path(),
         .observers = {make_sink_observer({"lines", open_sink<LineSink>, dir.path(), 2})},
         .first_step = 1});
    for (int i = 0; i < 4; ++i) {
      run.log("loss", i);
      run.step();
    }
    run.display({{"valid", 7}});
    run.set_step(2);
    run.step();
  }
  EXPECT_EQ(read_small_file(dir.path() / "lines"),
            "restart 1\nstep 2 loss=1 other\nstep 4 loss=3 other\ndisplay 4 valid=7\n"
            "restart 2\nstep 2 other\n");
}

TEST(Sinks, OneThatCannotFlushGivesOneWarningAndIsFlushedAgain) {
  const auto diagnostics = std::make_shared<Diagnostics>(true);
  int written = 0;
  int flushes = 0;
  SinkQueue queue("Mine",
                  std::make_unique<CountingSink>(written,
                                                 [&] {
                                                   if (++flushes == 1) throw Error("offline");
                                                 }),
                  diagnostics);
  queue.add(SinkRecord::Kind::kStep, {});
  queue.finish();
  EXPECT_EQ(std::pair(written, flushes), std::pair(1, 2));
  EXPECT_THAT(diagnostics->take_queued(),
              ElementsAre(HasSubstr("Mine's curves have a gap: offline")));
}

TEST(Sinks, OneThatBlocksHoldsNobodyUpAndItsLossIsCounted) {
  const auto diagnostics = std::make_shared<Diagnostics>(true);
  std::promise<void> blocked;
  std::promise<void> released;
  int written = 0;
  SinkQueue queue("Mine",
                  std::make_unique<CountingSink>(written,
                                                 [&] {
                                                   if (written > 1) return;
                                                   blocked.set_value();
                                                   released.get_future().wait();
                                                 }),
                  diagnostics);
  Info step;
  step.metrics.resize(SinkQueue::kMostNumbers / 4);
  queue.add(SinkRecord::Kind::kStep, step);
  blocked.get_future().wait();
  for (int i = 0; i < 10; ++i) queue.add(SinkRecord::Kind::kStep, step);
  released.set_value();
  queue.finish();
  EXPECT_EQ(written, 1 + 4);
  EXPECT_THAT(diagnostics->take_queued(), ElementsAre(HasSubstr("lack 6 steps")));
}

}  // namespace stepscope::test
