#pragma once

#include <memory>

#include "base/files.hpp"

namespace stepscope {

// Holds the lock by which readers know that an attempt's process lives, also after the script has
// closed all descriptors. The lock belongs to the open file, which a mapping keeps open.
class LivenessLock {
 public:
  // `locked` is open on the file that is now at `path`.
  void hold(File locked, fs::path path);

  // Locks again if the descriptor was closed, since on overlayfs a mapping holds only the file of
  // the layer below. Throws Error.
  void renew();

  void release() noexcept;

  // In a forked child, which has the descriptor but not the mapping. Async-signal-safe.
  void disown() noexcept { file_.close(); }

 private:
  fs::path path_;
  File file_;
  std::shared_ptr<const char> mapping_;
};

}  // namespace stepscope
