#include "capture/session/launches.hpp"

#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <thread>

#include "base/host.hpp"
#include "base/text.hpp"
#include "capture/record/attempt_dir.hpp"
#include "format/status_reader.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

constexpr std::string_view kMeetingPrefix = ".meeting-";
constexpr std::string_view kAgreedRunNote = "run";

// A command line may hold secrets, so only 32 bits of a checksum are stored.
std::int64_t fingerprint(std::string_view text) {
  return static_cast<std::int64_t>(
      ::crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
}

// Waits for a line that another process has created and is about to write.
std::string await_line(const fs::path& path) {
  constexpr int kTries = 300;
  for (int i = 0; i < kTries; ++i) {
    const std::string text = read_small_file(path).value_or("");
    if (text.ends_with('\n')) return text.substr(0, text.size() - 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return "";
}

// Returns the line that holds: ours, unless another process was quicker.
std::string propose_line(const fs::path& path, const std::string& line) {
  try {
    File::create(path).write_at(0, (line + '\n').data(), line.size() + 1);
    return line;
  } catch (const Error&) {
    if (!path_exists(path)) throw;
  }
  return await_line(path);
}

// A launch as its file has it.
struct LoggedLaunch {
  std::int64_t identity;
  std::int64_t command;
  std::int64_t script;
  std::int64_t requeues;
  std::int64_t run;  // counts from 1

  std::string line() const {
    return fmt::format("{} {} {} {} {}", identity, command, script, requeues, run);
  }

  static std::optional<LoggedLaunch> parse(std::string_view line) {
    std::vector<std::int64_t> fields;
    for (const std::string_view field : split(line, ' '))
      fields.push_back(parse_integer<std::uint32_t>(field).value_or(0));
    if (fields.size() != 5) return std::nullopt;
    return LoggedLaunch{fields[0], fields[1], fields[2], fields[3], fields[4]};
  }
};

// The latest attempt of a rank, or of the lowest rank; nothing if there is none.
std::optional<AttemptStatus> latest_attempt_in(const fs::path& run, std::optional<int> rank = {}) {
  if (!rank) {
    const auto ranks = format::list_numbered(run, format::kRankPrefix);
    if (ranks.empty()) return std::nullopt;
    rank = ranks.front().number;
  }
  const fs::path folder = format::numbered_path(run, format::kRankPrefix, *rank);
  if (format::list_numbered(folder, format::kAttemptPrefix).empty()) return std::nullopt;
  return read_attempt_status(latest_attempt_of(folder));
}

class LaunchLog {
 public:
  LaunchLog(fs::path first_run, const Launch& launch)
      : first_run_(std::move(first_run)),
        rank_(launch.rank),
        own_{fingerprint(launch.identity), fingerprint(launch.command), fingerprint(launch.script),
             launch.requeues, 0} {}

  fs::path agree_on_run() {
    for (int number = 0;; ++number) {
      const fs::path file = format::numbered_path(first_run_, format::kLaunchPrefix, number);
      const bool is_next = !path_exists(file);
      if (is_next) {
        if (const LoggedLaunch* joined = find_own()) return path_of(joined->run);
        const LoggedLaunch* earlier = find_taken_up();
        own_.run = earlier != nullptr ? earlier->run : unused_run();
      }
      const auto logged =
          LoggedLaunch::parse(is_next ? propose_line(file, own_.line()) : await_line(file));
      if (!logged) continue;
      if (is_next && logged->identity == own_.identity) return path_of(logged->run);
      launches_.insert(launches_.begin(), *logged);
    }
  }

 private:
  fs::path path_of(std::int64_t run) const {
    return run == 1 ? first_run_ : fs::path(fmt::format("{}-{}", first_run_.string(), run));
  }

  template <typename Test>
  const LoggedLaunch* latest(Test test) const {
    const auto found = std::ranges::find_if(launches_, test);
    return found == launches_.end() ? nullptr : &*found;
  }

  // This launch, if another of its processes has logged it.
  const LoggedLaunch* find_own() const {
    const LoggedLaunch* same =
        latest([&](const LoggedLaunch& each) { return each.identity == own_.identity; });
    if (same == nullptr || !rank_) return same;
    const auto before = latest_attempt_in(path_of(same->run), rank_);
    if (!before || (before->facts.number(format::fact::kPid) == ::getpid() &&
                    before->facts.text(format::fact::kHost) == host_name()))
      return same;
    if (same->script != own_.script) return nullptr;
    // A launch that takes up another finds that one's attempts in its directory.
    if (std::ranges::count(launches_, same->run, &LoggedLaunch::run) > 1) return same;
    // The lowest rank decides for all, though it may be the last to end or the first to restart.
    const auto lowest = latest_attempt_in(path_of(same->run));
    if (!lowest || lowest->attempt > before->attempt || lowest->failure) return same;
    return lowest->state == State::kFinished || before->state == State::kFinished ? nullptr : same;
  }

  // The earlier launch that this one goes on with.
  const LoggedLaunch* find_taken_up() const {
    const auto was_requeued = [&](const LoggedLaunch& launch) {
      const auto in_its_run = [&](const LoggedLaunch& each) { return each.run == launch.run; };
      return latest(in_its_run) == &launch && launch.requeues < own_.requeues;
    };
    // A requeued script repeats its commands in their order.
    const LoggedLaunch* repeated = nullptr;
    for (const LoggedLaunch& each : launches_) {
      if (each.command == own_.command && was_requeued(each)) repeated = &each;
    }
    if (repeated != nullptr) return repeated;
    // It may also add an argument such as --resume to the command that was cut short.
    const LoggedLaunch* cut =
        latest([&](const LoggedLaunch& each) { return each.requeues < own_.requeues; });
    if (cut != nullptr && cut->script == own_.script && was_requeued(*cut)) return cut;

    const LoggedLaunch* retried =
        latest([&](const LoggedLaunch& each) { return each.command == own_.command; });
    if (retried == nullptr) return nullptr;
    const auto attempt = latest_attempt_in(path_of(retried->run));
    return attempt && attempt->failure ? retried : nullptr;
  }

  std::int64_t unused_run() const {
    if (launches_.empty()) return 1;
    std::int64_t run = std::ranges::max(launches_, {}, &LoggedLaunch::run).run + 1;
    while (path_exists(path_of(run))) ++run;
    return run;
  }

  fs::path first_run_;
  std::optional<int> rank_;
  LoggedLaunch own_;
  std::vector<LoggedLaunch> launches_;  // the latest first
};

// The folder of that name beside `run`, if it is a run.
std::optional<fs::path> sibling_run(const fs::path& run, const std::string& name) {
  fs::path sibling = run.parent_path() / fs::path(name).filename();
  if (!path_exists(sibling / format::kMarkerFile)) return std::nullopt;
  return sibling;
}

// Both times are the file system's, so no host's clock matters.
bool began_attempt_since(const fs::path& run, int rank, const fs::path& file) {
  std::error_code error;
  const auto attempt =
      fs::last_write_time(format::numbered_path(run, format::kRankPrefix, rank), error);
  return !error && attempt >= fs::last_write_time(file, error);
}

}  // namespace

fs::path run_of_launch(const fs::path& first_run, const Launch& launch) {
  // Opening an existing run would make it the latest.
  if (!path_exists(first_run / format::kMarkerFile)) create_run_dir(first_run);
  return LaunchLog(first_run, launch).agree_on_run();
}

fs::path meet_other_nodes(const fs::path& own_run, const fs::path& notes, const std::string& master,
                          int rank) {
  const std::string prefix = fmt::format("{}{}.", kMeetingPrefix, fingerprint(master));
  for (int number = 0;; ++number) {
    // An elastic job that restarts with another master stays where it was.
    const std::string proposal = agreed_run(own_run, notes).value_or(own_run).filename();
    const fs::path file = format::numbered_path(own_run.parent_path(), prefix, number);
    const bool was_there = path_exists(file);
    const auto run = sibling_run(own_run, propose_line(file, proposal));
    if (!was_there && !run) return own_run;
    // Launchers that were killed have left their meeting behind.
    if (!run || (began_attempt_since(*run, rank, file) && agreed_run(own_run, notes) != run))
      continue;
    replace_small_file(notes / kAgreedRunNote, run->filename().string());
    return *run;
  }
}

std::optional<fs::path> agreed_run(const fs::path& own_run, const fs::path& notes) {
  const auto name = read_small_file(notes / kAgreedRunNote);
  return name ? sibling_run(own_run, *name) : std::nullopt;
}

void end_meetings(const fs::path& run) {
  for (const fs::path& file : list_folder(run.parent_path())) {
    if (file.filename().string().starts_with(kMeetingPrefix) &&
        read_small_file(file) == run.filename().string() + '\n')
      ::unlink(file.c_str());
  }
}

}  // namespace stepscope
