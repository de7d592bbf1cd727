// Real traces and their exact answers, which lie beside the repository in ../shared/corpus.
#include <fmt/format.h>

#include <span>

#include "analysis/digest/trace/digest_trace.hpp"
#include "base/json_writer.hpp"
#include "import/chrome/trace_reader.hpp"
#include "trace_support.hpp"

namespace stepscope::test {
namespace {

// Without the space between tokens, and with each escaped quote as a plain one.
std::string squeezed(std::string_view json) {
  std::string text;
  bool in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '\\') {
      text += json[++at];
      continue;
    }
    if (json[at] == '"') in_string = !in_string;
    if (in_string || (json[at] != ' ' && json[at] != '\n')) text += json[at];
  }
  return text;
}

template <typename Total>
void write_top_ten(JsonWriter& json, const std::vector<Total>& totals) {
  json.array([&] {
    for (const Total& total : std::span(totals).first(std::min<std::size_t>(totals.size(), 10))) {
      json.object([&] {
        json.key("name").value(total.name);
        json.key("calls").value(total.calls);
        json.key("total_ns").value(total.total_ns);
        if constexpr (std::is_same_v<Total, OpTotal>) json.key("self_ns").value(total.self_ns);
      });
    }
  });
}

void write_device_answer(JsonWriter& json, const DeviceFigures& device) {
  json.object([&] {
    json.key("kernel_calls").value(device.kernel_calls);
    json.key("span_ns").value(device.span_ns);
    json.key("busy_ns").value(device.busy_ns);
    json.key("idle_ns").value(device.idle_ns);
    json.key("compute_ns").value(device.compute_ns);
    json.key("communication_ns").value(device.communication_ns);
    json.key("exposed_communication_ns").value(device.exposed_communication_ns);
    json.key("memory_ns").value(device.memory_ns);
    write_top_ten(json.key("top_kernels"), device.top_kernels);
  });
}

// In the form of an entry of expected.json.
std::string answer_of(const TraceDigest& digest) {
  return text_from([&](Output& output) {
    JsonWriter json(output, 0);
    json.object([&] {
      json.key("rank").value(digest.rank);
      json.key("steps").array([&] {
        for (const TraceStep& step : digest.steps) {
          json.object([&] {
            json.key("step").value(step.step);
            json.key("start_ns").value(step.start_ns);
            json.key("duration_ns").value(step.duration_ns);
          });
        }
      });
      json.key("op_calls").value(digest.op_calls);
      write_top_ten(json.key("top_ops"), digest.ops);
      json.key("device");
      digest.device ? write_device_answer(json, *digest.device) : json.value(std::nullopt);
    });
  });
}

// The reader splits any JSON object into its members, once that has a list of events.
std::vector<std::pair<std::string, std::string>> members_of(const std::string& object) {
  const TextFile file(R"({"traceEvents": [],)" + object.substr(object.find('{') + 1));
  return read_trace(file.path(), [](const TraceEvent&) {}).members;
}

void expect_sums_agree(const TraceDigest& digest) {
  for (const TraceStep& step : digest.steps) EXPECT_EQ(step.phases.sum(), step.duration_ns);
  if (!digest.feed) return;
  const IdleCauses& idle = digest.feed->causes;
  EXPECT_EQ(idle.queued_ns + idle.data_ns + idle.unknown_ns + idle.sync_ns + idle.launch_ns +
                idle.host_ns,
            digest.feed->idle_ns);
  EXPECT_LE(digest.feed->idle_ns, digest.judged_ns);
  Nanos in_ops_ns = 0;
  for (const NamedTotal& op : digest.feed->idle_ops) in_ops_ns += op.total_ns;
  EXPECT_LE(in_ops_ns, digest.feed->idle_ns);
}

}  // namespace

TEST(TraceCorpus, GivesEveryExpectedFigure) {
  const fs::path repository = STEPSCOPE_SOURCE_DIR;
  const fs::path corpus = repository.parent_path() / "shared/corpus";
  if (!path_exists(corpus / "expected.json")) GTEST_SKIP() << "no traces at " << corpus;

  const auto answers = members_of(contents_of(corpus / "expected.json"));
  ASSERT_FALSE(answers.empty());
  for (const auto& [name, expected] : answers) {
    SCOPED_TRACE(name);
    const TraceDigest digest = digest_trace(corpus / name, {.threads = 2});
    EXPECT_EQ(squeezed(answer_of(digest)), squeezed(expected));
    EXPECT_FALSE(digest.truncated);
    EXPECT_EQ(std::ranges::count(digest.warnings, Warning::Kind::kRepairedText, &Warning::kind), 0);
    expect_sums_agree(digest);
  }
}

}  // namespace stepscope::test
