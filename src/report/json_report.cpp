#include "report/json_report.hpp"

#include "base/text.hpp"
#include "report/depth_report.hpp"
#include "report/memory_report.hpp"
#include "report/step_json.hpp"

namespace stepscope {
namespace {

namespace fact = format::fact;

constexpr int kSchema = 1;

void write_summary(JsonWriter& json, const Summary& summary) {
  json.key("step_count").value(summary.step_count);
  json.key("duration_ns").value(summary.duration_ns);
  json.key("step_time").object([&] {
    const auto write = [&](std::string_view key, Nanos StepTime::*figure) {
      const auto& time = summary.step_time;
      json.key(key).value(time ? std::optional((*time).*figure) : std::nullopt);
    };
    write("median_ns", &StepTime::median_ns);
    write("mean_ns", &StepTime::mean_ns);
    write("p99_ns", &StepTime::p99_ns);
    write("max_ns", &StepTime::max_ns);
  });
  json.key("rates").members(summary.rates());
  json.key("phases").members(summary.phases);
  json.key("device_phases");
  summary.device_phases.empty() ? json.value(std::nullopt) : json.members(summary.device_phases);
}

void write_failure(JsonWriter& json, const AttemptDigest& attempt) {
  const auto& failure = attempt.failure;
  if (!failure) return json.value(std::nullopt);
  json.object([&] {
    json.key("kind").value(failure->kind);
    json.key("step").value(failure->step);
    json.key("phase").value(failure->phase);
    json.key("message").value(failure->message);
    write_out_of_memory_json(json.key("out_of_memory"), attempt.out_of_memory);
  });
}

// A trace does not say how its job ended.
void write_state(JsonWriter& json, const RankDigest& rank, const AttemptDigest& attempt) {
  json.key("state").value(rank.is_traced ? std::nullopt : std::optional(to_string(attempt.state)));
}

void write_attempt(JsonWriter& json, const RankDigest& rank, const AttemptDigest& attempt) {
  const Facts& facts = attempt.facts;
  const std::string devices = facts.text(fact::kDevices).value_or("");
  json.key("attempt").value(attempt.attempt);
  json.key("host").value(facts.text(fact::kHost));
  json.key("pid").value(facts.number(fact::kPid));
  json.key("job_id").value(facts.text(fact::kJobId));
  json.key("devices").values(devices.empty() ? std::vector<std::string_view>{}
                                             : split(devices, ','));
  json.key("first_step").value(attempt.first_step);
  json.key("last_step").value(attempt.last_step);
  write_state(json, rank, attempt);
  write_failure(json.key("failure"), attempt);
  json.key("startup_ns").value(attempt.startup_ns);
  json.key("setup").members(facts);
}

void write_steps(JsonWriter& json, const Recording& recording) {
  const std::string stage = recording.stage();
  for (const Step& step : recording.steps) {
    json.object([&] {
      json.key("step").value(step.step);
      json.key("attempt").value(recording.attempt);
      json.key("stage").value(stage);
      json.key("profiled").value((step.flags & format::kProfiled) != 0);
      json.key("start_ns").value(step.start_ns);
      json.key("duration_ns").value(step.duration_ns);
      write_step_figures(json, recording, step);
    });
  }
}

void write_rank(JsonWriter& json, const RankDigest& rank, const std::vector<Recording>* recordings,
                std::size_t top) {
  json.key("rank").value(rank.rank);
  json.key("source").value(rank.source);
  write_state(json, rank, rank.latest());
  json.key("dropped_events")
      .value(rank.is_traced ? std::nullopt : std::optional(rank.dropped_events));
  write_summary(json, rank.all);
  json.key("warmup").object([&] { write_summary(json, rank.warmup); });
  json.key("steady").object([&] { write_summary(json, rank.steady); });
  json.key("attempts").array([&] {
    for (const auto& attempt : rank.attempts)
      json.object([&] { write_attempt(json, rank, attempt); });
  });
  if (recordings != nullptr) {
    json.key("steps").array([&] {
      for (const Recording& recording : *recordings) write_steps(json, recording);
    });
  }
  write_memory_json(json.key("memory"), rank);
  write_depth_json(json, rank, top);
}

void write_finding(JsonWriter& json, const Finding& finding) {
  json.key("kind").value(finding.kind);
  json.key("ranks").values(finding.ranks);
  json.key("phase").value(finding.phase.empty() ? std::nullopt : std::optional(finding.phase));
  json.key("cost_fraction").value(finding.cost_fraction);
  json.key("message").value(finding.message);
  json.key("advice").value(finding.advice);
}

}  // namespace

void write_json_report(const Report& report, bool per_step, std::size_t top, Output& output) {
  constexpr int kLevelsDownToAStep = 4;
  JsonWriter json(output, kLevelsDownToAStep);
  json.object([&] {
    json.key("schema").value(kSchema);
    json.key("verdict").value(report.verdict);
    json.key("findings").array([&] {
      for (const auto& finding : report.findings)
        json.object([&] { write_finding(json, finding); });
    });
    json.key("hints").values(report.hints);
    json.key("warnings").values(report.warnings);
    json.key("missing_ranks").values(report.missing_ranks);
    json.key("incidents").literal("[]");
    json.key("ranks").array([&] {
      for (std::size_t i = 0; i < report.ranks.size(); ++i) {
        const auto* recordings = per_step ? &report.recordings.at(i) : nullptr;
        json.object(
            [&] { write_rank(json, report.ranks[i], recordings, top == 0 ? SIZE_MAX : top); });
      }
    });
  });
}

}  // namespace stepscope
