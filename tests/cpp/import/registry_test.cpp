#include "import/registry.hpp"

#include <array>
#include <sstream>

#include "base/input_file.hpp"
#include "import/chrome/as_chrome.hpp"
#include "import/chrome/chrome_importer.hpp"
#include "import/chrome/trace_writer.hpp"
#include "import/other_formats.hpp"
#include "made_up_trace.hpp"

namespace stepscope::test {
namespace {

// A format with one event on each line: its type, name, start and end in microseconds, and an id.
constexpr std::string_view kToyProfile = R"(toy-profile
step - 0 100 7
op load 0 30 0
op matmul 30 50 0
op inner 35 45 0
launch - 40 40 1
kernel gemm 50 90 1
collective ring 90 100 2
)";

model::SourceInfo read_toy_profile(const fs::path& path, model::EventSink& sink,
                                   const ReadOptions& /*options*/) {
  std::string text(1000, '\0');
  text.resize(InputFile(path).read(text.data(), text.size()));
  std::istringstream lines(text.substr(text.find('\n')));
  const model::Track host = sink.tracks.id_of("trainer", "main");
  const model::Track stream = sink.tracks.id_of("chip", "1");
  sink.names.set_traits(sink.names.id_of("load"), {.phase = kData});
  std::string type;
  std::string label;
  for (std::int64_t start = 0, end = 0, id = 0; lines >> type >> label >> start >> end >> id;) {
    start *= kUs;
    end *= kUs;
    const model::Name name = sink.names.id_of(label);
    model::DeviceWork work{
        .name = name, .track = stream, .start_ns = start, .end_ns = end, .correlation = id};
    if (type == "step") sink.on_step({id, host, start, end});
    if (type == "op") sink.on_span({.name = name, .track = host, .start_ns = start, .end_ns = end});
    if (type == "launch") sink.on_launch({host, start, id});
    if (type == "collective") {
      work.kind = model::DeviceWork::Kind::kCommunication;
      work.collective = {"toy", "allreduce"};
    }
    if (type == "kernel" || type == "collective") sink.on_device_work(work);
  }
  return {.rank = 3};
}

constexpr std::array kWithToyImporter = {
    Importer{[](std::string_view head) { return head.starts_with("toy-profile"); },
             read_toy_profile},
    kChromeImporter};

void expect_toy_figures(const TraceDigest& digest) {
  EXPECT_EQ(digest.rank, 3);
  EXPECT_THAT(digest.steps, ElementsAre(testing::Field(&TraceStep::step, 7)));
  EXPECT_THAT(digest.ops, ElementsAre(is_op("load", 1, 30, 30), is_op("matmul", 1, 20, 10),
                                      is_op("inner", 1, 10, 10)));
  EXPECT_THAT(digest.kernels_by_op, ElementsAre(is_total("inner", 1, 40)));
  EXPECT_EQ(digest.device.value_or(DeviceFigures{}).exposed_communication_ns, 10 * kUs);
  EXPECT_THAT(digest.collectives,
              ElementsAre(testing::Field(&CollectiveSeries::operation, "allreduce")));
}

}  // namespace

TEST(Importers, EventsOfAnotherFormatReachTheDigest) {
  const TraceDigest digest =
      digest_trace(TextFile(gzipped(kToyProfile)).path(), {}, kWithToyImporter);
  expect_toy_figures(digest);
  EXPECT_EQ(in_microseconds(digest.phases), (PhaseMap{{"data", 30}, {"other", 70}}));
  EXPECT_EQ(digest.feed.value_or(DeviceFeed{}).causes.data_ns, 30 * kUs);
}

TEST(Importers, AnotherFormatIsExportedFromTheModel) {
  const TextFile toy(kToyProfile);
  const TempDir dir;
  const TraceFile header = read_as_chrome(
      toy.path(), [](const TraceEvent&) {}, {}, kWithToyImporter);
  write_file(dir.path() / "export.json", [&](Output& output) {
    TraceWriter::write(output, 0, header.members, [&](TraceWriter& trace) {
      read_as_chrome(
          toy.path(), [&](const TraceEvent& event) { trace.copy(event, 0); }, {}, kWithToyImporter);
    });
  });
  expect_toy_figures(digest_trace(dir.path() / "export.json"));
}

TEST(Importers, AChromeTraceIsExportedWithItsOwnText) {
  const std::string event = R"({"ph": "C",  "ts": 1.50, "args": {"unheard of": [1e3]}})";
  std::vector<std::string> texts;
  read_as_chrome(TextFile("[" + event + "]").path(),
                 [&](const TraceEvent& each) { texts.emplace_back(each.json); });
  EXPECT_THAT(texts, ElementsAre(R"({"ph": "C",  "ts": 1.50, "args": {"unheard of": [1e3]}})"));
}

TEST(Importers, ArePickedByContent) {
  const auto picked = [](std::string_view bytes) {
    return &pick_importer(TextFile(bytes).path(), kWithToyImporter);
  };
  EXPECT_EQ(picked(kToyProfile), &kWithToyImporter.front());  // Its name is trace.json.
  EXPECT_EQ(picked(R"({"traceEvents": []})"), &kWithToyImporter.back());
  EXPECT_THROW(picked("PK\x03\x04"), OtherFormat);
  EXPECT_THROW(digest_trace(TextFile(kToyProfile).path()), NotATrace);
}

}  // namespace stepscope::test
