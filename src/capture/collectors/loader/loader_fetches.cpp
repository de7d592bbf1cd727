#include "capture/collectors/loader/loader_fetches.hpp"

#include <fmt/format.h>

#include <vector>

#include "format/layout.hpp"

namespace stepscope {

std::shared_ptr<FetchLog> LoaderFetches::open_log() {
  if (log_ || session_.is_discarding()) return log_;
  try {
    log_ = std::make_shared<FetchLog>();
    published_log_ = log_.get();
  } catch (const Error&) {
    session_.warn_and_record(kDiskTopic, disk_warning(std::current_exception(),
                                                      "Training goes on, but may not be recorded"));
  }
  return log_;
}

void LoaderFetches::on_tick(Nanos /*now*/, bool last) {
  const FetchLog* shared = log();
  if (shared == nullptr) return;
  std::vector<format::Fetch> fetches;
  lost_fetches_ += shared->read_from(next_fetch_, fetches);
  if (last && lost_fetches_ > 0) {
    session_.diagnostics()->inform(
        "fetches",
        fmt::format("{} fetches of the loader's workers are not recorded", lost_fetches_));
  }
  if (!file_) file_.emplace(session_.attempt_dir() / format::kFetchesFile, format::kFetchesMagic);
  file_->append(fetches);
}

}  // namespace stepscope
