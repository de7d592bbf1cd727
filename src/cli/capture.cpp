#include <fcntl.h>
#include <fmt/format.h>

#include <memory>
#include <thread>

#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "capture/collectors/windows/capture_mailbox.hpp"
#include "capture/session/ranks.hpp"
#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "format/capture_files.hpp"
#include "output/words/job_state.hpp"

namespace stepscope::cli {
namespace {

using Answer = format::CaptureReply::Kind;

struct CaptureOptions {
  std::vector<std::string> paths;
  std::int64_t count = 0;
  std::string ranks = "all";
  HangTimeout hang_timeout{.least = 10 * kSecond};
};

// One request at a time. Taking it shows that we may write to the run.
class CaptureLock {
 public:
  explicit CaptureLock(const fs::path& run) {
    try {
      file_ = File(run / "capture.lock", O_RDWR | O_CREAT | O_NOFOLLOW);
    } catch (const Error& error) {
      throw Error(
          fmt::format("{}. Only someone who can write to the run directory can ask for a window.",
                      error.what()));
    }
    if (!format::try_lock(file_))
      throw Error(
          "another `stepscope capture` is waiting for this job. Try again when it has returned.");
  }
  CaptureLock(const CaptureLock&) = delete;
  CaptureLock& operator=(const CaptureLock&) = delete;
  ~CaptureLock() { ::unlink(file_.path().c_str()); }

 private:
  File file_;
};

class Capturer {
 public:
  explicit Capturer(const CaptureOptions& options)
      : options_(options), sources_(find_sources({options.paths.begin(), options.paths.end()})) {
    look();
    if (options.ranks != "all") ranks_ = parse_ranks(options.ranks);
    for (const int rank : ranks_) {
      if (std::ranges::binary_search(report_.ranks, rank, {}, &RankDigest::rank)) continue;
      throw Error(fmt::format(
          "--ranks: there is no recording of rank {}. `stepscope status` lists the ranks.", rank));
    }
    for (const RankDigest& rank : report_.ranks) {
      if (options.ranks == "all" && rank.rank < report_.world_size) ranks_.push_back(rank.rank);
    }
    if (ranks_.empty()) ranks_.push_back(report_.ranks.front().rank);
    for (const int rank : ranks_) {
      dirs_.push_back(report_.rank(rank).latest().dir);
      require_running(rank);
    }
  }

  void capture() {
    const CaptureLock lock(dirs_.front().parent_path().parent_path());
    constexpr int kTries = 4;
    Nanos lead = 3 * capture_poll_period(storage_for(dirs_.front()));
    for (int tries = 0; tries < kTries; ++tries, lead *= 3) {
      const format::CaptureRequest request{wall_ns(), step_after(lead), options_.count};
      for (const fs::path& dir : dirs_) format::write_request(dir, request);
      tell(fmt::format("asked {} for {}", format_ranks(ranks_), describe_steps(request)));
      if (await(request)) return print_result(request);
    }
    throw Error(
        "the job had passed those steps each time before it saw the request. The file system may "
        "be slow: try again.");
  }

 private:
  void look() {
    const Nanos start = monotonic_ns();
    report_ = read_status(sources_, options_.hang_timeout);
    looked_ns_ = monotonic_ns();
    look_ns_ = looked_ns_ - start;
  }

  void require_running(int rank) const {
    const AttemptDigest& attempt = report_.rank(rank).latest();
    if (std::ranges::count(dirs_, attempt.dir) == 0)
      throw Error("the job has been restarted, or has begun another training. Ask again.");
    if (attempt.state == State::kRunning) return;
    if (attempt.state == State::kFinished)
      throw Error(fmt::format("no window can be recorded: rank {} has finished.", rank));
    throw Error(fmt::format(
        "no window can be recorded, since the job {}: {}{}. `stepscope status` says more.",
        attempt.state == State::kHung ? "is hung" : "is dead",
        report_.ranks.size() == 1 ? "it " : "", describe_state(report_)));
  }

  // One that no rank will have begun by the time that all have seen the request.
  std::int64_t step_after(Nanos lead) {
    look();
    std::int64_t first = 0;
    for (const int rank : ranks_) {
      const Vitals& vitals = vitals_of(report_.rank(rank));
      const Nanos pace = vitals.pulse ? vitals.pulse->pace_ns : 0;
      first = std::max(first, vitals.step + 2 + (pace > 0 ? (lead + 2 * look_ns_) / pace : 0));
    }
    return first;
  }

  // Returns false if a rank saw it too late.
  bool await(const format::CaptureRequest& request) {
    files_.assign(ranks_.size(), {});
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
      // States first: a rank that has ended by then has also replied.
      if (monotonic_ns() - looked_ns_ > std::max(kSecond / 2, 4 * look_ns_)) look();
      for (std::size_t i = 0; i < ranks_.size(); ++i) {
        if (!files_[i].empty()) continue;
        const auto reply = format::read_reply(dirs_[i]);
        if (!reply || reply->id != request.id || reply->kind == Answer::kAccepted) {
          require_running(ranks_[i]);
          continue;
        }
        if (reply->kind == Answer::kLate) return false;
        if (reply->kind == Answer::kFailed)
          throw Error(fmt::format("rank {} could not record all of the window: {}.", ranks_[i],
                                  reply->detail));
        files_[i] = dirs_[i] / reply->detail;
      }
      if (std::ranges::none_of(files_, &fs::path::empty)) return true;
    }
  }

  static std::string describe_steps(const format::CaptureRequest& request) {
    const std::int64_t first = request.first_step;
    return request.count == 1 ? fmt::format("step {}", first)
                              : fmt::format("steps {}-{}", first, first + request.count - 1);
  }

  void print_result(const format::CaptureRequest& request) const {
    const std::string run = shell_word(sources_.paths.front().string());
    Output output = output_to(stdout);
    TextLayout layout(output, style_of(stdout));
    layout.unwrapped(
        fmt::format("Saved      {} of {}", describe_steps(request), format_ranks(ranks_)));
    layout.unwrapped(fmt::format("In         {}{}", files_.front().string(),
                                 files_.size() > 1 ? ", and likewise for the other ranks" : ""));
    layout.unwrapped(fmt::format("Operators  stepscope report {}", run));
    layout.unwrapped(fmt::format("Timeline   stepscope export {} --steps {}:{} -o trace.json.gz",
                                 run, request.first_step, request.first_step + request.count));
    output.flush();
  }

  const CaptureOptions& options_;
  Sources sources_;
  Report report_;
  Nanos looked_ns_ = 0;
  Nanos look_ns_ = 0;  // that it took
  std::vector<int> ranks_;
  std::vector<fs::path> dirs_;   // of their attempts
  std::vector<fs::path> files_;  // that they have saved
};

}  // namespace

void add_capture(CLI::App& app) {
  auto options = std::make_shared<CaptureOptions>();
  CLI::App* command =
      app.add_subcommand("capture", "Profile the operators in the next few steps of a running job");
  command->add_option("DIR", options->paths, "The run directory (default: the latest run)")
      ->expected(0, 1);
  command->add_option("--count", options->count, "How many steps to profile")
      ->type_name("N")
      ->required()
      ->check(CLI::Range(std::int64_t{1}, format::kMostCapturedSteps).description(""));
  command->add_option("--ranks", options->ranks, "Profile only these ranks, such as 0,3")
      ->type_name("LIST");
  add_hang_after_option(*command, options->hang_timeout.exactly, "10");
  command->footer("Example:\n  stepscope capture runs/a --count 3 --ranks 0,5");
  command->callback([options] { Capturer(*options).capture(); });
}

}  // namespace stepscope::cli
