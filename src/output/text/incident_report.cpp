#include "output/text/incident_report.hpp"

#include <fmt/format.h>

#include "base/arithmetic.hpp"
#include "base/units.hpp"
#include "output/text/stack_text.hpp"

namespace stepscope {
namespace {

constexpr auto kRecurring = std::to_array({kEval, kCheckpoint, kCompile, kGc});

std::string describe_usage(const format::Usage& usage) {
  constexpr std::int64_t kMany = 10;
  const double cpu = std::clamp(fraction(usage.cpu_ns, usage.wall_ns), 0.0, 1.0);
  std::string text = fmt::format("{} on the CPU", format_percent(cpu));
  if (usage.major_faults >= kMany)
    text += fmt::format(", {} from disk", counted(usage.major_faults, "page"));
  if (usage.involuntary_switches >= kMany && cpu < 0.8) {
    text += fmt::format(", pushed off its core {} times", format_count(usage.involuntary_switches));
  }
  return text;
}

std::string describe_group(const Report& report, const JobIncident& group) {
  const Incident& incident = *group.incident;
  const bool restarted = report.rank(incident.rank).attempts.size() > 1;
  std::string text =
      fmt::format("step {}{}: {}, of which {}", incident.step,
                  restarted ? fmt::format(" of attempt {}", incident.attempt) : "",
                  format_duration(incident.duration_ns), describe_excess(incident, "extra", ""));
  if (report.ranks.size() > 1) text += fmt::format(" on rank {}", incident.rank);
  if (!group.others.empty())
    text +=
        fmt::format(" ({} {})", format_ranks(group.others), group.others_waited ? "waited" : "too");
  const std::string evidence = describe_evidence(incident);
  return evidence.empty() ? text : text + "; " + evidence;
}

void write_evidence_json(JsonWriter& json, const Incident& incident) {
  using format::Usage;
  for (const auto& [key, figure] : {std::pair("wall_ns", &Usage::wall_ns),
                                    {"cpu_ns", &Usage::cpu_ns},
                                    {"minor_faults", &Usage::minor_faults},
                                    {"major_faults", &Usage::major_faults},
                                    {"voluntary_switches", &Usage::voluntary_switches},
                                    {"involuntary_switches", &Usage::involuntary_switches}}) {
    json.key(key).value(incident.usage ? std::optional((*incident.usage).*figure) : std::nullopt);
  }
  json.key("stack").values(incident.stack);
  json.key("events").array([&] {
    for (const Incident::Event& event : incident.events) {
      json.object([&] {
        json.key("phase").value(event.phase);
        json.key("start_ns").value(event.start_ns);
        json.key("duration_ns").value(event.duration_ns);
      });
    }
  });
}

}  // namespace

std::string describe_evidence(const Incident& incident) {
  std::vector<std::string> parts;
  if (incident.usage) parts.push_back(describe_usage(*incident.usage));
  if (!incident.stack.empty()) parts.push_back("at " + telling_frame(incident.stack));
  return fmt::format("{}", fmt::join(parts, ", "));
}

void write_incident_lines(const Report& report, std::span<const JobIncident> groups,
                          std::string_view label, TextLayout& layout) {
  const std::string indent(label.size(), ' ');
  for (const JobIncident& group : groups)
    layout.paragraph(std::exchange(label, indent), describe_group(report, group));
}

void write_incidents_text(const Report& report, std::size_t top, TextLayout& layout) {
  const std::vector<JobIncident> groups = group_incidents(report.incidents);
  write_incident_lines(report, first_of(groups, top), "Incidents  ", layout);
  if (groups.size() <= top) return;
  Totals<Nanos> causes;
  for (const JobIncident& group : std::span(groups).subspan(top)) {
    const Incident& incident = *group.incident;
    const auto add = [&](std::string_view cause, Nanos ns) {
      causes.add(cause, std::min(ns, format::PhaseTime::kMaxNs));
    };
    if (incident.contended) {
      add("waits for a core", incident.excess_ns);
    } else {
      for (const auto& [phase, ns] : incident.parts) add(phase, ns);
    }
  }
  layout.paragraph(
      "           ",
      fmt::format("and {} more, of {} together, most in {}; --top 0 lists all",
                  format_count(std::ssize(groups) - static_cast<std::int64_t>(top)),
                  format_duration(causes.sum()),
                  std::ranges::max(causes, {}, &Totals<Nanos>::value_type::second).first));
}

void write_recurring_text(const RankDigest& rank, TextLayout& layout) {
  constexpr double kWorthAWord = 0.005;
  const JudgedPart judged = judged_part(rank);
  std::vector<std::string> parts;
  for (const NameId phase : kRecurring) {
    const Pauses& pauses = judged.pauses.at(phase);
    const double share = fraction(pauses.total_ns, judged.duration_ns);
    if (pauses.count < 2 || pauses.is_one_off() || (share < kWorthAWord && phase == kGc)) continue;
    parts.push_back(fmt::format("{} {} times, {} in all ({})", kBuiltinNames.at(phase),
                                format_count(pauses.count), format_duration(pauses.total_ns),
                                format_percent(share)));
  }
  if (!parts.empty()) layout.paragraph("Recurring  ", fmt::format("{}", fmt::join(parts, "; ")));
}

void write_restarts_text(const Report& report, TextLayout& layout) {
  if (!report.restarts) return;
  const Restarts& restarts = *report.restarts;
  const RestartLoss& loss = restarts.loss;
  const auto& failure = restarts.last_failure;
  const std::string cause = failure ? fmt::format(". Before the last, the job ended in step {}: {}",
                                                  failure->step.value_or(0), failure->kind)
                                    : "";
  layout.paragraph(
      "Restarts   ",
      fmt::format(
          "{} lost {}, {} of the job's time: {} down, {} starting up, {} in {} done twice{}",
          counted(restarts.count, "restart"), format_duration(restarts.lost_ns()),
          format_percent(fraction(restarts.lost_ns(), restarts.total_ns)),
          format_duration(loss.down_ns), format_duration(restarts.startup_ns),
          format_duration(loss.repeated_ns), counted(loss.repeated_steps, "step"),
          loss.unfinished_ns > 0
              ? fmt::format(", {} in steps that never ended", format_duration(loss.unfinished_ns))
              : "") +
          cause);
}

void write_incident_json(JsonWriter& json, const Incident& incident) {
  json.object([&] {
    json.key("rank").value(incident.rank);
    json.key("attempt").value(incident.attempt);
    json.key("step").value(incident.step);
    json.key("duration_ns").value(incident.duration_ns);
    json.key("excess_ns").value(incident.excess_ns);
    json.key("excess_by_phase").object([&] {
      for (const auto& [phase, ns] : incident.parts) json.key(phase).value(ns);
    });
    json.key("core_wait_ns").value(incident.core_wait_ns);
    json.key("cause").value(incident.cause());
    json.key("peer").value(incident.peer);
    json.key("phase").value(incident.phase);
    json.key("waited").value(incident.waited);
    json.key("clock").value(incident.by_device ? "device" : "host");
    json.key("evidence");
    if (!incident.usage && incident.events.empty()) return json.value(std::nullopt);
    json.object([&] { write_evidence_json(json, incident); });
  });
}

void write_recurring_json(JsonWriter& json, const RankDigest& rank) {
  const JudgedPart judged = judged_part(rank);
  json.object([&] {
    for (const NameId phase : kRecurring) {
      const Pauses& pauses = judged.pauses.at(phase);
      if (pauses.count == 0) continue;
      json.key(kBuiltinNames.at(phase)).object([&] {
        json.key("count").value(pauses.count);
        json.key("total_ns").value(pauses.total_ns);
        json.key("max_ns").value(pauses.longest_ns);
      });
    }
  });
}

void write_loss_json(JsonWriter& json, const std::optional<RestartLoss>& loss) {
  for (const auto& [key, figure] : {std::pair("repeated_steps", &RestartLoss::repeated_steps),
                                    {"repeated_ns", &RestartLoss::repeated_ns},
                                    {"unfinished_ns", &RestartLoss::unfinished_ns},
                                    {"down_ns", &RestartLoss::down_ns}}) {
    json.key(key).value(loss ? std::optional((*loss).*figure) : std::nullopt);
  }
}

void write_restarts_json(JsonWriter& json, const std::optional<Restarts>& restarts) {
  if (!restarts) return json.value(std::nullopt);
  json.object([&] {
    json.key("count").value(restarts->count);
    json.key("lost_ns").value(restarts->lost_ns());
    json.key("startup_ns").value(restarts->startup_ns);
    write_loss_json(json, restarts->loss);
  });
}

}  // namespace stepscope
