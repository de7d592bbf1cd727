#pragma once

#include <optional>

#include "capture/session/session.hpp"
#include "capture/windows/window_writer.hpp"

namespace stepscope {

// Saves in the run the windows of a Profile that is active beside it.
class ProfileWindows final : public Collector {
 public:
  explicit ProfileWindows(Session& session) : session_(session) {}

  // The session must be open.
  WindowWriter& writer() {
    return writer_ ? *writer_ : writer_.emplace(session_, WindowWriter::Destinations{});
  }

  void on_close() override {
    if (writer_) writer_->finish();
  }

 private:
  Session& session_;
  std::optional<WindowWriter> writer_;
};

}  // namespace stepscope
