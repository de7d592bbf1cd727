#pragma once

#include <functional>
#include <memory>

#include "capture/windows/window_driver.hpp"
#include "capture/windows/window_writer.hpp"

namespace stepscope {

// Windows that follow the user's own calls, as torch.profiler.profile's do. It needs no run, but
// if one is recording the same steps, that gets the windows too.
class Profile final : private WindowDriver::Client {
 public:
  struct Options {
    Schedule schedule;
    bool marks;
    std::shared_ptr<EngineSource> engines;
    std::function<void(std::shared_ptr<const Window>)> on_window;
    std::function<std::shared_ptr<Session>()> active_session;
  };

  explicit Profile(Options options)
      : options_(std::move(options)),
        driver_(options_.schedule, options_.engines, *this, options_.marks) {}

  void start(std::int64_t step);
  void begin_step(std::int64_t step) { driver_.begin_step({step, step}); }
  void set_paused(bool paused);

  // Writes a file on the background thread. A failure is a warning.
  void export_later(std::shared_ptr<const Window> window, const fs::path& path);

  // Closes an open window, and waits for all files.
  void stop(bool failed, const std::function<void(const std::function<void()>&)>& wait);

 private:
  void pause(const std::function<void()>& work) override;
  void on_window_opened() override;
  void on_window_closed(std::shared_ptr<Window> window) override;
  void on_failure(const std::string& message) override {
    diagnostics_->warn_once("window", message);
  }

  Options options_;
  std::shared_ptr<Diagnostics> diagnostics_ = std::make_shared<Diagnostics>(false);
  bool failed_ = false;

  std::shared_ptr<Session> session_;  // that was recording when the window opened
  std::int64_t first_step_ = 0;       // by that session's count
  std::uint32_t steps_before_ = 0;

  ExportQueue queue_;
  WindowDriver driver_;
};

}  // namespace stepscope
