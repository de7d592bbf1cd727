#include "capture/windows/op_chunk.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "capture/record/shared_field.hpp"

namespace stepscope {

std::shared_ptr<OpChunk> OpChunk::make(std::size_t capacity) {
  // A fault for every small page would cost an operator more than recording it does.
  constexpr std::size_t kHugePage = 2U << 20U;
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack
  const bool huge = capacity == kLarge;
  const std::size_t wanted = huge ? kHugePage : capacity * sizeof(OpRecord);
  const std::size_t bytes = huge ? 2 * kHugePage : wanted;
  void* mapping =
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  void* start = mapping;
  if (std::size_t room = bytes; huge) {
    std::align(kHugePage, wanted, start, room);
    ::madvise(start, wanted, MADV_HUGEPAGE);
  }
  ::madvise(start, wanted, kPopulateWrite);
  return {new OpChunk(mapping, bytes, static_cast<OpRecord*>(start), capacity), retire};
}

OpChunk::~OpChunk() { ::munmap(mapping_, bytes_); }

bool OpChunk::is_in_use() const {
  return std::ranges::any_of(
      committed(), [](OpRecord& record) { return load_shared(record.context) != nullptr; });
}

void OpChunk::retire(OpChunk* chunk) {
  struct Retired {
    std::mutex mutex;
    std::vector<std::unique_ptr<OpChunk>> chunks;
  };
  static auto& retired = *new Retired;  // Ranges may end while the process exits.
  std::unique_ptr<OpChunk> owned(chunk);
  if (!owned->is_in_use()) owned.reset();
  // In a forked child the lock may be held for good.
  const std::unique_lock lock(retired.mutex, std::try_to_lock);
  if (!lock) return static_cast<void>(owned.release());
  std::erase_if(retired.chunks, [](const auto& earlier) { return !earlier->is_in_use(); });
  if (owned) retired.chunks.push_back(std::move(owned));
}

}  // namespace stepscope
