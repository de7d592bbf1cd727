#include "capture/windows/op_spill.hpp"

#include <unistd.h>

#include "capture/record/shared_field.hpp"
#include "format/layout.hpp"

namespace stepscope {
namespace {

struct Offers {
  pid_t pid = ::getpid();  // In a forked child, the lock may be held for good.
  std::mutex mutex;
  std::vector<std::weak_ptr<Unsaved>> windows;
};

// Null without a Spiller. Only the training thread changes it, and only while none is at work.
std::atomic<Offers*> offers = nullptr;

}  // namespace

std::shared_ptr<Unsaved> Unsaved::offer(std::shared_ptr<const OpLog> log,
                                        TickScale::Reading opened) {
  auto window = std::make_shared<Unsaved>();
  window->log = std::move(log);
  window->opened = opened;
  if (Offers* open = offers; open != nullptr && open->pid == ::getpid()) {
    const std::lock_guard lock(open->mutex);
    open->windows.push_back(window);
  }
  return window;
}

Spiller::Spiller(fs::path attempt_dir) : dir_(std::move(attempt_dir)) { offers = new Offers; }

Spiller::~Spiller() {
  delete offers.exchange(nullptr);
  for (const Spill& spill : spills_) ::unlink(spill.path.c_str());
}

void Spiller::write_pending() {
  {
    Offers& open = *offers;
    const std::lock_guard lock(open.mutex);
    for (auto& window : std::exchange(open.windows, {})) {
      spills_.push_back(
          {std::move(window), format::numbered_path(dir_, format::kSpillPrefix, files_++)});
    }
  }
  for (auto spill = spills_.begin(); spill != spills_.end();) {
    const auto window = spill->window.lock();
    if (!window || window->is_saved) {
      if (spill->file) ::unlink(spill->path.c_str());
      spill = spills_.erase(spill);
      continue;
    }
    try {
      write_new(*window, *spill);
    } catch (const std::exception&) {
      spill->window.reset();  // The window itself needs the room more.
      throw;
    }
    ++spill;
  }
}

void Spiller::write_new(const Unsaved& window, Spill& spill) {
  if (!spill.file) spill.file.emplace(spill.path);
  format::SpillWriter& file = *spill.file;
  const std::vector<ThreadOps> threads = window.log->threads_so_far();
  const TickScale scale(window.opened, OpLog::read_clocks());
  const auto spilled = [&](OpRecord& record) {
    const Ticks end = load_shared(record.end);
    return format::SpilledOp{scale(record.start), end == 0 ? 0 : scale(std::max(end, record.start)),
                             record.name, (record.flags & kStepscopeUserRange) != 0 ? 1U : 0U};
  };
  std::vector<format::SpilledOp> ops;
  for (const ThreadOps& thread : threads) {
    const auto id = static_cast<std::uint32_t>(thread.tid);
    Progress& done = spill.threads[thread.tid];
    file.write_texts(id, done.texts, std::span(thread.texts).subspan(done.texts));
    done.texts = thread.texts.size();
    std::erase_if(done.running, [&](const auto& running) {
      const format::SpilledOp op = spilled(*running.second);
      if (op.end_ns != 0) file.write_ops(id, running.first, {&op, 1});
      return op.end_ns != 0;
    });
    std::size_t before = 0;  // in earlier chunks
    for (const std::span<OpRecord> records : thread.records) {
      ops.clear();
      for (std::size_t i = done.ops - before; i < records.size(); ++i) {
        if (ops.emplace_back(spilled(records[i])).end_ns == 0)
          done.running.emplace_back(before + i, &records[i]);
      }
      file.write_ops(id, done.ops, ops);
      done.ops += ops.size();
      before += records.size();
    }
  }
}

}  // namespace stepscope
