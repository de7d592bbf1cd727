#include "format/cpu_file.hpp"

#include <fcntl.h>

#include "format/file_header.hpp"

namespace stepscope::format {

std::vector<CpuSample> read_cpu_samples(const fs::path& attempt_dir, std::size_t most) {
  if (!path_exists(attempt_dir / kCpuFile)) return {};
  const File file(attempt_dir / kCpuFile, O_RDONLY);
  if (!read_header(file, kCpuMagic)) return {};
  constexpr std::size_t kStart = sizeof(FileHeader);
  const std::size_t count = (std::max(file.size(), kStart) - kStart) / sizeof(CpuSample);
  std::vector<CpuSample> samples(std::min(count, most));
  const std::size_t offset = kStart + (count - samples.size()) * sizeof(CpuSample);
  samples.resize(file.read_at(offset, samples.data(), samples.size() * sizeof(CpuSample)) /
                 sizeof(CpuSample));
  Nanos latest = 0;
  std::erase_if(samples, [&](const CpuSample& sample) {
    if (sample.time_ns <= latest || !is_time_of_day(sample.time_ns)) return true;
    latest = sample.time_ns;
    return false;
  });
  return samples;
}

}  // namespace stepscope::format
