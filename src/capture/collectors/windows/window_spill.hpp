#pragma once

#include <optional>

#include "capture/session/session.hpp"
#include "capture/windows/op_spill.hpp"

namespace stepscope {

// Copies the operators of open native windows to the run, so that they survive the job's death.
class WindowSpill final : public Collector {
 public:
  explicit WindowSpill(Session& session) : session_(session) {}

  void on_open() override {
    if (!session_.attempt_dir().empty()) spiller_.emplace(session_.attempt_dir());
  }

  // A process has one Spiller at a time, so this one goes before the next session can open.
  void on_tick(Nanos /*now*/, bool last) override {
    if (last) spiller_.reset();
    if (spiller_) spiller_->write_pending();
  }

 private:
  Session& session_;
  std::optional<Spiller> spiller_;
};

}  // namespace stepscope
