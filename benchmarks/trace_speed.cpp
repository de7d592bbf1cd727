// The speed and peak memory of reading and digesting trace files, beside a bare simdjson walk.
// Each measurement has a process of its own. They take turns, and medians are shown: of the times,
// and of the ratios within a round, which a machine whose speed drifts disturbs less.
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <iostream>
#include <vector>

#include "analysis/digest/trace/digest_trace.hpp"
#include "bare_walk.hpp"
#include "import/chrome/trace_reader.hpp"

namespace stepscope {
namespace {

struct Contender {
  std::string name;
  std::function<Nanos()> run;     // returns the time that counts
  std::vector<double> seconds{};  // by round
  double peak_bytes = 0;
};

template <typename Work>
Nanos timed(Work&& work) {
  const Nanos start = monotonic_ns();
  work();
  return monotonic_ns() - start;
}

void measure(Contender& contender) {
  void* const shared =
      ::mmap(nullptr, sizeof(Nanos), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = shared == MAP_FAILED ? -1 : ::fork();
  if (child < 0) throw std::runtime_error("cannot start a process");
  if (child == 0) {
    try {
      *static_cast<Nanos*>(shared) = contender.run();
      ::_exit(0);
    } catch (const std::exception& error) {
      std::cerr << error.what() << '\n';
      ::_exit(2);
    }
  }
  int status = 0;
  rusage usage{};
  if (::wait4(child, &status, 0, &usage) < 0 || status != 0) {
    throw std::runtime_error(contender.name + " failed. For gzip or past 4 GiB, pass --no-bare.");
  }
  contender.seconds.push_back(static_cast<double>(*static_cast<Nanos*>(shared)) / 1e9);
  contender.peak_bytes =
      std::max(contender.peak_bytes, static_cast<double>(usage.ru_maxrss) * 1024);
  ::munmap(shared, sizeof(Nanos));
}

std::vector<Contender> contenders_for(const fs::path& path, int threads, bool bare) {
  std::vector<Contender> all;
  if (bare) {
    all.push_back(
        {"bare walk, from the file", [=] { return timed([&] { BareWalk(path).walk(); }); }});
    all.push_back({"bare walk, in warm memory", [=] {
                     BareWalk walk(path);
                     walk.walk();
                     return timed([&] { walk.walk(); });
                   }});
  }
  for (const int count : {1, threads}) {
    const auto read = [=] { read_trace(path, [](const TraceEvent&) {}, {.threads = count}); };
    all.push_back({fmt::format("read_trace, threads={}", count), [=] { return timed(read); }});
  }
  for (const int count : {1, threads}) {
    const auto digest = [=] { digest_trace(path, {.threads = count}); };
    all.push_back({fmt::format("digest_trace, threads={}", count), [=] { return timed(digest); }});
  }
  return all;
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// As a row of the table in table.py.
void print_ratio(const Contender& contender, const Contender& yardstick, double megabytes) {
  std::vector<double> ratios;
  std::ranges::transform(yardstick.seconds, contender.seconds, std::back_inserter(ratios),
                         std::divides());
  fmt::print("| {} | {:.0f} MB/s, peak {:.0f} MB | {} {:.0f} MB/s | {:.2f} |  |\n", contender.name,
             megabytes / median_of(contender.seconds), contender.peak_bytes / 1e6, yardstick.name,
             megabytes / median_of(yardstick.seconds), median_of(ratios));
}

void compare(const fs::path& path, int threads, int rounds, bool bare) {
  std::vector<Contender> contenders = contenders_for(path, threads, bare);
  for (int round = 0; round < rounds; ++round) std::ranges::for_each(contenders, measure);

  const double megabytes = static_cast<double>(fs::file_size(path)) / 1e6;
  for (std::size_t alone = bare ? 2 : 0; alone < contenders.size(); alone += 2) {
    if (bare) print_ratio(contenders[alone], contenders[1], megabytes);
    print_ratio(contenders[alone + 1], contenders[alone], megabytes);
  }
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) try {
  CLI::App app("Times the trace reader and the digest");
  std::vector<std::string> paths;
  int threads = 2;
  int rounds = 7;
  bool bare = true;
  app.add_option("files", paths)->required();
  app.add_option("--threads", threads, "To compare with one")->check(CLI::PositiveNumber);
  app.add_option("--rounds", rounds)->check(CLI::PositiveNumber);
  app.add_flag("!--no-bare", bare,
               "Leave out the bare walk, which takes no gzip and at most 4 GiB");
  CLI11_PARSE(app, argc, argv);
  for (const std::string& path : paths) stepscope::compare(path, threads, rounds, bare);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
