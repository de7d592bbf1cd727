#include <fstream>
#include <map>

#include "base/git.hpp"
#include "base/json_writer.hpp"
#include "base/statistics.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "support.hpp"

namespace stepscope::test {

TEST(Text, RepairsOnlyWhatIsNotUtf8) {
  EXPECT_EQ(valid_utf8("é日本😀"), "é日本😀");
  EXPECT_EQ(valid_utf8("a\xF0z"), "a\uFFFDz");
  EXPECT_EQ(valid_utf8("\xC0\x80"), "\uFFFD\uFFFD");            // overlong
  EXPECT_EQ(valid_utf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");  // a surrogate
  EXPECT_EQ(valid_utf8("\xE6\x97"), "\uFFFD\uFFFD");            // cut short
}

TEST(Text, TerminalsAndShellsGetOnlyText) {
  EXPECT_EQ(printable("a\x1b[2J\n\u009Bé"), "a\\x1b[2J\\n\\x9bé");
  EXPECT_EQ(shell_word("runs/a-1"), "runs/a-1");
  EXPECT_EQ(shell_word("it's $(x)"), "'it'\\''s $(x)'");
}

TEST(Text, WideCharactersTakeTwoColumns) {
  EXPECT_EQ(display_width(""), 0);
  EXPECT_EQ(display_width("naïve"), 5);
  EXPECT_EQ(display_width("损失/a"), 6);
}

TEST(Json, IsStrictWhateverItIsGiven) {
  const std::string text = text_from([](Output& output) {
    JsonWriter json(output, 0);
    json.object([&] {
      json.key("\"\n\xF0").value(std::numeric_limits<double>::infinity());
      json.key("n").values(std::array{(std::int64_t{1} << 53) + 1, std::int64_t{-1}});
    });
  });
  EXPECT_EQ(text, "{\"\\\"\\u000a\uFFFD\": null, \"n\": [9007199254740993, -1]}\n");
}

TEST(Units, AreSpelledAsOnThePage) {
  std::ifstream cases(fs::path(STEPSCOPE_SOURCE_DIR) / "tests/spellings.txt");
  int checked = 0;
  double number = 0;
  for (std::string kind, text; std::getline(cases >> kind >> number >> std::ws, text); ++checked) {
    const auto whole = static_cast<std::int64_t>(number);
    const std::map<std::string, std::string> spelled = {{"duration", format_duration(whole)},
                                                        {"amount", format_amount(number)},
                                                        {"bytes", format_bytes(whole)},
                                                        {"percent", format_percent(number)},
                                                        {"count", format_count(whole)}};
    EXPECT_EQ(spelled.at(kind), text);
  }
  EXPECT_GT(checked, 10);
}

TEST(Units, CountsAndRanksReadWell) {
  EXPECT_EQ(counted(1'234'567, "step"), "1,234,567 steps");
  EXPECT_EQ(format_ranks(std::array{0, 1, 2, 3, 7}), "ranks 0-3, 7");
  EXPECT_EQ(format_ranks(std::array{0, 2, 4, 6, 8, 10, 12, 14}),
            "ranks 0, 2, 4, 6, 8, 10 and 2 more");
}

TEST(Statistics, MedianAndNearestRank) {
  std::vector<Nanos> values;
  for (Nanos value = 2000; value > 0; value -= 10) values.push_back(value);
  EXPECT_EQ(median(values), 1005);
  EXPECT_EQ(percentile(values, 99), 1980);
}

TEST(Git, FindsLooseAndPackedCommitsFromASubfolder) {
  const TempDir dir;
  const std::string packed(40, 'a');
  const std::string loose(40, 'b');
  fs::create_directories(dir.path() / ".git/refs/heads");
  std::ofstream(dir.path() / ".git/HEAD") << "ref: refs/heads/main\n";
  EXPECT_EQ(git_commit(dir.path() / "sub"), std::nullopt);
  std::ofstream(dir.path() / ".git/packed-refs") << "# pack\n" << packed << " refs/heads/main\n";
  EXPECT_EQ(git_commit(dir.path() / "sub"), packed);
  std::ofstream(dir.path() / ".git/refs/heads/main") << loose << "\n";
  EXPECT_EQ(git_commit(dir.path() / "sub"), loose);
}

}  // namespace stepscope::test
