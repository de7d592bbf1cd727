#include "capture/record/row_file.hpp"
#include "format/layout.hpp"
#include "support.hpp"

namespace stepscope::test {

TEST(MemoryGrowth, IsForecastOnlyOnceItHasLasted) {
  const auto finding = [](int seconds, std::int64_t mebibytes) {
    const TempDir dir;
    Scripted job(dir);
    RowFile<format::MemorySample> memory(job.session->attempt_dir() / format::kMemoryFile,
                                         format::kMemoryMagic);
    for (int step = 0; step < 40; ++step) {
      job.steps(1, 0, seconds * kSecond / 40);
      const std::int64_t used = (mebibytes << 20) * step / 40;
      memory.append(
          std::array{format::MemorySample{job.now, step, {"host"}, used, used, {-1}, 1 << 30, -1}});
    }
    const Report report = dir.report();
    return report.findings.empty() ? "" : first_finding(report).message;
  };
  EXPECT_EQ(finding(4, 100), "");
  EXPECT_THAT(finding(4, 400), HasSubstr("too short to tell"));
  EXPECT_THAT(finding(60, 100), HasSubstr("run out in"));
  EXPECT_EQ(finding(60, 10), "");
}

}  // namespace stepscope::test
