#include "capture/record/liveness_lock.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include "format/layout.hpp"
#include "stepscope/error.hpp"

namespace stepscope {

void LivenessLock::hold(File locked, fs::path path) {
  file_ = std::move(locked);
  path_ = std::move(path);
  try {
    mapping_ = file_.map(1);
    // A forked child that outlives us must not keep the lock.
    ::madvise(const_cast<char*>(mapping_.get()), 1, MADV_DONTFORK);  // NOLINT(*-const-cast)
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): some FUSE file systems map nothing
  }
}

void LivenessLock::renew() {
  if (file_.has_descriptor()) return;
  file_ = File(path_, O_RDWR | O_NOFOLLOW);
  format::try_lock(file_);  // It fails where the mapping still holds the lock.
}

void LivenessLock::release() noexcept {
  file_.close();
  mapping_.reset();
}

}  // namespace stepscope
