#pragma once

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <map>
#include <string>

#include "analysis/report/report.hpp"
#include "base/output.hpp"
#include "capture/session/session.hpp"
#include "import/registry.hpp"
#include "output/words/findings.hpp"
#include "output/words/verdict.hpp"
#include "output/words/warnings.hpp"

namespace stepscope::test {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline constexpr Nanos kMs = 1'000'000;

using PhaseMap = std::map<std::string, Nanos>;

class TempDir {
 public:
  TempDir() {
    std::string name = fs::temp_directory_path() / "stepscope-test-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    path_ = name;
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }
  Recording recording() const { return import_rank(path_ / "rank0").at(0); }
  Report report() const { return analyse(find_sources({path_}), Detail::kSteps); }

 private:
  fs::path path_;
};

inline std::vector<std::string> sentences(const std::vector<Warning>& warnings) {
  std::vector<std::string> all(warnings.size());
  std::ranges::transform(warnings, all.begin(), [](const Warning& each) { return describe(each); });
  return all;
}

inline std::string verdict_of(const Report& report) { return describe_verdict(report).message; }

inline FindingWords first_finding(const Report& report) {
  return describe(report.findings.at(0), report);
}

template <typename Event>
std::vector<Event> all_of(const model::Stream<Event>& stream) {
  std::vector<Event> events;
  for (const Event& event : stream) events.push_back(event);
  return events;
}

inline PhaseMap phases_of(const Recording& recording, std::size_t step) {
  PhaseMap phases;
  const std::vector<Step> steps = all_of(recording.steps);
  for (const auto& phase : steps.at(step).phases) phases[recording.names[phase.name]] += phase.ns;
  return phases;
}

// Records a real attempt on a clock that only the test moves.
class Scripted {
 public:
  explicit Scripted(const TempDir& dir, const ProcessInfo& setting = {},
                    std::int64_t first_step = 0)
      : session(Session::start(
            {.dir = dir.path(), .first_step = first_step, .strict = true, .describe = [setting] {
               return setting;
             }})) {
    session->open();
    session->begin_first_step(now);
  }
  Scripted(const Scripted&) = delete;
  Scripted& operator=(const Scripted&) = delete;
  ~Scripted() { session->close({}); }

  Session::Token enter(NameId phase) const { return session->enter(phase, now); }
  void leave(Session::Token token) const { session->leave(token, now); }

  void spend(NameId phase, Nanos ns) {
    const auto token = enter(phase);
    now += ns;
    leave(token);
  }

  void step() const { session->end_step(now); }

  void steps(int count, Nanos data, Nanos forward) {
    for (int i = 0; i < count; ++i) {
      spend(kData, data);
      spend(kForward, forward);
      step();
    }
  }

  std::shared_ptr<Session> session;
  Nanos now = monotonic_ns();
};

}  // namespace stepscope::test
