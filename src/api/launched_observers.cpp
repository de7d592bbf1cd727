#include "api/launched_observers.hpp"

#include "base/host.hpp"
#include "capture/collectors/memory/memory_observer.hpp"
#include "capture/session/ranks.hpp"
#include "capture/session/run_dir.hpp"
#include "capture/windows/schedule.hpp"
#include "stepscope/tensorboard_observer.hpp"

namespace stepscope {

void add_launched_observers(std::vector<std::shared_ptr<Observer>>& observers, bool training,
                            const decltype(WindowOptions::engines)& engines,
                            const ReadDevices& read_devices, int earlier_trainings) {
  if (!environment(variable::kLaunch)) return;
  const auto log_dir = environment(variable::kTensorBoard);
  if (const auto schedule = environment(variable::kSchedule)) {
    const auto ranks = environment(variable::kRanks);
    observers.push_back(
        make_window_observer({.schedule = parse_schedule(*schedule),
                              .ranks = ranks ? Ranks(parse_ranks(*ranks)) : kAllRanks,
                              .engines = engines}));
  }
  if (log_dir && training) {
    // In one folder, TensorBoard would take the next training for a restart and drop the last one.
    fs::path folder = *log_dir;
    if (earlier_trainings > 0) folder /= "training" + std::to_string(earlier_trainings);
    observers.push_back(
        std::make_shared<TensorBoardObserver>(TensorBoardOptions{.log_dir = folder}));
    observers.push_back(make_memory_observer(1, read_devices));
  }
}

}  // namespace stepscope
