// Copies the operators of open native windows to the run as they come, so that a job's death does
// not take them along. The threads that record pay nothing for it.
#pragma once

#include <list>

#include "capture/windows/op_log.hpp"
#include "format/spill_file.hpp"

namespace stepscope {

// A window's operators, from its opening until it is saved or given up.
struct Unsaved {
  // Offers them to this process's Spiller, if there is one.
  static std::shared_ptr<Unsaved> offer(std::shared_ptr<const OpLog> log,
                                        TickScale::Reading opened);

  std::shared_ptr<const OpLog> log;
  TickScale::Reading opened;
  std::atomic<bool> is_saved = false;
};

// A process has one at a time, which one background thread uses.
class Spiller {
 public:
  explicit Spiller(fs::path attempt_dir);
  Spiller(const Spiller&) = delete;
  Spiller& operator=(const Spiller&) = delete;
  ~Spiller();  // Deletes its files.

  // Writes what is new, and deletes the files of windows that need none any more. Throws Error.
  void write_pending();

 private:
  struct Progress {
    std::size_t texts = 0;
    std::size_t ops = 0;
    std::vector<std::pair<std::size_t, OpRecord*>> running;
  };
  struct Spill {
    std::weak_ptr<Unsaved> window;
    fs::path path;
    std::optional<format::SpillWriter> file = {};
    std::map<std::int64_t, Progress> threads = {};
  };

  static void write_new(const Unsaved& window, Spill& spill);

  fs::path dir_;
  int files_ = 0;
  std::list<Spill> spills_;
};

}  // namespace stepscope
