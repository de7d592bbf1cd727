#include "import/chrome/trace_reader.hpp"

#include <thread>

#include "import/chrome/json_number.hpp"
#include "import/chrome/json_text.hpp"
#include "import/chrome/trace_writer.hpp"
#include "stepscope/error.hpp"
#include "trace_support.hpp"

namespace stepscope::test {
namespace {

struct ReadBack {
  TraceFile file;
  std::vector<std::string> names;
  std::vector<std::string> json;
};

ReadBack read_back(std::string_view bytes, const ReadOptions& options = {}) {
  ReadBack result;
  const auto keep = [&](const TraceEvent& event) {
    result.names.emplace_back(event.name);
    result.json.emplace_back(event.json);
  };
  result.file = read_trace(TextFile(bytes).path(), keep, options);
  return result;
}

std::string refusal_of(std::string_view bytes, const ReadOptions& options = {}) {
  try {
    read_back(bytes, options);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

// `middle` lies far from both ends, where the reader is on its fast path.
std::string among_others(std::string_view middle) {
  std::string others;
  for (int i = 0; i < 40; ++i) others += R"({"ph":"i","name":"other"},)";
  return fmt::format(R"({{"traceEvents":[{0}{1},{0}{{}}]}})", others, middle);
}

constexpr std::string_view kTwoEvents =
    R"({"traceEvents":[{"ph":"X","name":"a","ts":1},{"ph":"X","name":"b","args":{"n":[1]}}]})";

}  // namespace

TEST(TraceTime, IsExact) {
  const std::vector<std::pair<std::string_view, std::optional<Nanos>>> cases = {
      {"0", 0},
      {"1712195495505582.988", 1712195495505582988},
      {"18.419999999999998", 18420},
      {"0.0005", 1},
      {"-0.0005", -1},
      {"0.00049999", 0},
      {"1.5e3", 1'500'000},
      {"1E+2", 100'000},
      {"25e-4", 3},
      {"0e999999999999", 0},
      {"1e-999999999999", 0},
      {"9223372036854775.807", std::numeric_limits<Nanos>::max()},
      {"9223372036854775.808", std::nullopt},
      {"1e30", std::nullopt},
      {"", std::nullopt},
      {"1e", std::nullopt},
      {"12us", std::nullopt},
  };
  for (const auto& [text, ns] : cases) EXPECT_EQ(parse_microseconds(text), ns) << text;
}

TEST(TraceTime, TheShortCutAgreesWithTheGeneralRule) {
  EXPECT_TRUE(rc::check([] {
    const auto digits = [](std::size_t most) {
      const std::size_t count = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, most));
      return *rc::gen::container<std::string>(count, rc::gen::elementOf(std::string("0014599")));
    };
    for (int i = 0; i < 50; ++i) {
      const std::string text = digits(19) + (i % 2 == 0 ? "." + digits(10) : "");
      const std::string padded = text + "," + std::string(32, '7');
      const PlainNumber number(padded.data());
      if (number.length() == 0) continue;
      RC_ASSERT(number.length() == text.size());
      RC_ASSERT(is_json_literal(text));
      RC_ASSERT(number.microseconds() == parse_microseconds(text));
    }
  }));
}

TEST(TraceReader, GivesTheFieldsOfAnEvent) {
  const std::string json = R"({"args": {"Input Dims": [[2, 3], []] , "External id": 7, "Bytes": -8,
      "correlation": "9", "Device Type": 1, "other": {"name": "no"}}, "dur": 2e0 , "ts": "1.0005",
      "name": "first", "name": "\u00e9\"\ud83d\ude00", "tid": "stream 7", "pid": 4294967296 ,
      "cat": "cpu_op", "ph": "X"})";
  int count = 0;
  read_trace(TextFile("[" + json + "]").path(), [&, caller = std::this_thread::get_id()](
                                                    const TraceEvent& event) {
    ++count;
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_EQ(event.type, 'X');
    EXPECT_THAT((std::array{event.category, event.name, event.pid, event.tid, event.given_name}),
                ElementsAre("cpu_op", "é\"😀", "4294967296", "stream 7", ""));
    EXPECT_THAT((std::array{event.start_ns, event.duration_ns, event.external_id, event.bytes,
                            event.correlation, event.device_type}),
                ElementsAre(1001, 2000, 7, -8, 9, 1));
    EXPECT_EQ(event.input_dims, "[[2, 3], []]");
    EXPECT_EQ(event.json, json);
  });
  EXPECT_EQ(count, 1);
}

TEST(TraceReader, ReadsTheHeaderWhereverItStands) {
  const TraceFile file =
      read_back(R"({"baseTimeNanoseconds": 1711964646000000001, "traceEvents": [],
      "host_name": "n1", "deviceProperties": [{"name": "H100"},],
      "distributedInfo": {"backend": "nccl", "rank": 3, "world_size": 8}})")
          .file;
  EXPECT_EQ(file.rank, 3);
  EXPECT_EQ(file.world_size, 8);
  EXPECT_EQ(file.base_time_ns, 1711964646000000001);
  EXPECT_EQ(file.host, "n1");
  EXPECT_THAT(file.devices, ElementsAre("H100"));
  EXPECT_THAT(file.members.at(2), testing::Pair("deviceProperties", R"([{"name": "H100"}])"));
}

TEST(TraceReader, TakesWholeNumbersWithAPoint) {
  std::vector<std::string> ids;
  const TextFile text(R"({"baseTimeNanoseconds": 1.7e18, "distributedInfo": {"rank": 3.0},
      "traceEvents": [{"ph": "s", "pid": 100.0, "tid": 7.0, "id": 1700000000000000001.0}]})");
  const TraceFile file = read_trace(text.path(), [&](const TraceEvent& event) {
    for (const std::string_view id : {event.pid, event.tid, event.id}) ids.emplace_back(id);
  });
  EXPECT_THAT(ids, ElementsAre("100", "7", "1700000000000000001"));
  EXPECT_EQ(file.base_time_ns, 1'700'000'000'000'000'000);
  EXPECT_EQ(file.rank, 3);
}

TEST(TraceReader, LeavesOutABaseTimeThatIsNoUnixTime) {
  for (const std::string base : {"-9223372036854775807", "9223372036854775807"}) {
    EXPECT_EQ(
        read_back(R"({"traceEvents":[],"baseTimeNanoseconds":)" + base + "}").file.base_time_ns,
        std::nullopt);
  }
}

TEST(TraceReader, TakesEveryWrapping) {
  const std::string plain(kTwoEvents);
  for (const std::string& bytes : {
           plain,
           gzipped(plain),
           gzipped(plain.substr(0, 30)) + gzipped(plain.substr(30)) + std::string(9, '\0'),
           "\xEF\xBB\xBF" + plain + "\r\n",
           std::string(
               "[\r\n\t{\"ph\":\"X\",\"name\":\"a\",}\r\n,{\"name\":\"b\",\"ph\":\"X\"},\r\n]"),
       }) {
    for (const std::size_t chunk_bytes : {1U, 1000U}) {
      const ReadBack read = read_back(bytes, {.chunk_bytes = chunk_bytes});
      EXPECT_THAT(read.names, ElementsAre("a", "b"));
      EXPECT_FALSE(read.file.truncated);
      EXPECT_EQ(read.file.repairs, 0U);
    }
  }
}

TEST(TraceReader, RepairsAndCounts) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {"\"a\xF0z\"", "\"a\uFFFDz\""},
      {"\"a\tb\n\"", R"("a\u0009b\u000a")"},
      {R"("C:\Users")", R"("C:\\Users")"},
      {R"("\ud83d")", R"("\\ud83d")"},
      {R"("say "hi" now")", R"("say \"hi\" now")"},
      {"-inf", "null"},
      {"", "null"},
  };
  const auto event = [](std::string_view value) {
    return fmt::format(R"({{"ph":"X","args":{{"x":{}}}}})", value);
  };
  for (const auto& [broken, strict] : cases) {
    const ReadBack read = read_back(among_others(event(broken)), {.chunk_bytes = 256});
    ASSERT_EQ(read.json.size(), 81U) << broken;
    EXPECT_EQ(read.json[40], event(strict));
    EXPECT_EQ(read.file.repairs, 1U) << broken;
  }
}

TEST(TraceReader, GivesAllThatPrecedesACut) {
  const std::size_t first_end = kTwoEvents.find('}') + 1;
  for (std::size_t size = kTwoEvents.find('[') + 1; size < kTwoEvents.size(); ++size) {
    for (const std::size_t zeros : {0U, 100U}) {
      const ReadBack read = read_back(std::string(kTwoEvents.substr(0, size)).append(zeros, '\0'));
      EXPECT_TRUE(read.file.truncated);
      EXPECT_EQ(read.names.size(), size < first_end ? 0U : size < kTwoEvents.size() - 2 ? 1U : 2U);
    }
  }
  std::string text = "[";
  for (int i = 0; i < 1000; ++i) text += fmt::format(R"({{"ph":"X","name":"{}"}},)", i);
  const std::string gzip = gzipped(text + "]");
  const ReadBack read = read_back(gzip.substr(0, gzip.size() / 2));
  EXPECT_TRUE(read.file.truncated);
  EXPECT_GT(read.names.size(), 300U);
}

TEST(TraceReader, SaysWhyItRefuses) {
  std::string damaged = gzipped(kTwoEvents);
  damaged[damaged.size() - 6] ^= 1;
  // The text goes wrong long before the checksum says why.
  std::string garbled = gzipped(among_others(R"({"ph":"X","x":[01]})") + std::string(1 << 22, ' '));
  garbled[garbled.size() - 6] ^= 1;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {garbled, "gzip data is damaged"},
      {"", "is empty"},
      {gzipped(" \n"), "is empty"},
      {"step,loss", "is not a trace"},
      {R"({"lr": 0.1})", "no \"traceEvents\""},
      {R"({"traceEvents": 3})", "is no array"},
      {"[1, 2]", "is not a trace"},
      {R"([{"lr": 0.1}])", "holds no events"},
      {"{}\n{}", "more text follows"},
      {R"({"schemaVersion": 1, "trace)", "before its first event"},
      {damaged, "gzip data is damaged"},
      {among_others(R"({"ph":"X","x":[01]})"), "malformed at byte 1071"},
      {among_others(R"({"ph":"X","x":"a":"b"}})"), "malformed"},
      {among_others(R"({"ph":"X","x":[1}})"), "malformed"},
      {among_others(R"({"x":)" + std::string(128, '[') + std::string(128, ']') + "}"),
       "128 levels"},
      {among_others(R"({"x":)" + std::string(127, '[') + std::string(127, ']') + "}"), "accepted"},
  };
  for (const auto& [bytes, cause] : cases) {
    EXPECT_THAT(refusal_of(bytes, {.threads = 2, .chunk_bytes = 512}), HasSubstr(cause));
  }
  EXPECT_THAT(refusal_of(R"([{"name":")" + std::string(kMaxEventBytes, 'x')), HasSubstr("64 MiB"));
}

TEST(TraceReader, ChunksAndThreadsChangeNothing) {
  const std::vector<std::string> kinds = {
      R"({"ph":"X","name":"plain"})",
      R"({"ph":"X","name":"}, {\"ph\":\"X\"}, {"})",
      R"({"ph":"X","args":{"list":[{"ph":"X"},{"ph":"X"},{"ph":"X"},{"ph":"X"}]}})",
      R"({"ph":"X","name":"日本\\"})",
  };
  EXPECT_TRUE(rc::check([&] {
    const auto events = *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(kinds));
    const std::string text = fmt::format(R"({{"before":[{0}],"traceEvents":[{0}],"after":[{0}]}})",
                                         fmt::join(events, ",\n"));
    std::uint64_t left = 1;
    const ReadBack read =
        read_back(text, {.threads = *rc::gen::inRange(1, 5),
                         .progress = [&](auto done, auto total) { left = total - done; },
                         .chunk_bytes = *rc::gen::inRange<std::size_t>(1, 400)});
    RC_ASSERT(read.json == events);
    RC_ASSERT(read.file.members.size() == 2U);
    RC_ASSERT(left == 0U);
  }));
}

// In one huge chunk, all text takes the slow path.
TEST(TraceReader, BothPathsTreatDamageAlike) {
  const auto outcome = [](const std::string& text, const ReadOptions& options) {
    try {
      return read_back(text, options).json;
    } catch (const Error&) {
      return std::vector<std::string>{"refused"};
    }
  };
  EXPECT_TRUE(rc::check([&] {
    std::string event =
        R"({"ph":"X","name":"a\n","ts":1.5,"args":{"Bytes":8,"x":[[true],{"y":-1e3}]}})";
    for (int edits = *rc::gen::inRange(1, 4); edits > 0; --edits) {
      event.replace(*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, event.size())),
                    *rc::gen::element(0U, 1U), *rc::gen::element(0U, 1U),
                    *rc::gen::elementOf(std::string("{}[]\":,\\ 0.e-\n\xF0")));
    }
    const std::string text = among_others(event);
    RC_ASSERT(outcome(text, {.threads = 2, .chunk_bytes = 300}) == outcome(text, {}));
  }));
}

TEST(TraceReader, PassesOnWhatTheHandlerThrows) {
  const TextFile file(among_others(R"({"ph":"X"})"));
  const auto fail = [](const TraceEvent& event) {
    if (event.type == 'X') throw std::logic_error("stop");
  };
  EXPECT_THROW(read_trace(file.path(), fail, {.threads = 3, .chunk_bytes = 64}), std::logic_error);
}

TEST(TraceWriter, MovesACopiedEventsOwnTimeIfItFits) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"ph":"X","name":"ts","ts":1})", R"({"ph":"X","name":"ts","ts":3.000})"},
      {R"({"args":{"ts":5},"ph":"X","ts":"1"})", R"({"args":{"ts":5},"ph":"X","ts":3.000})"},
      {R"({"ph":"X","ts":9223372036854775})", R"({"ph":"X","ts":9223372036854775})"},
  };
  for (const auto& [before, after] : cases) {
    const TextFile file("[" + before + "]");
    const std::string copy = text_from([&](Output& output) {
      TraceWriter::write(output, 0, {}, [&](TraceWriter& writer) {
        read_trace(file.path(), [&](const TraceEvent& event) { writer.copy(event, 2000); });
      });
    });
    EXPECT_THAT(read_back(copy).json, ElementsAre(after));
  }
}

}  // namespace stepscope::test
