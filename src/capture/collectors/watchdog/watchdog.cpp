#include "capture/collectors/watchdog/watchdog.hpp"

#include <fmt/format.h>

#include "format/slowness.hpp"

namespace stepscope {
namespace {

constexpr Nanos kRoundPeriod = 100 * kMillisecond;

}  // namespace

Watchdog::Watchdog(Session& session, StackReader* stacks, CaptureMailbox& mailbox)
    : session_(session),
      troubles_(session.troubles()),
      stacks_(stacks),
      mailbox_(mailbox),
      dir_(session.attempt_dir()),
      stalls_(session, stacks),
      fetches_(dir_ / format::kFetchesFile, format::kFetchesMagic),
      spiller_(dir_),
      thread_(std::chrono::milliseconds(1), [this] { make_round(); }) {}

void Watchdog::stop() {
  thread_.stop();
  guard([&] { store_fetches(); });
  guard([&] { carry_mail(0); });
  if (lost_fetches_ > 0) {
    troubles_->notice("fetches", fmt::format("{} fetches of the loader's workers are not recorded",
                                             lost_fetches_));
  }
}

void Watchdog::make_round() {
  const Nanos now = monotonic_ns();
  session_.recorder().ring().beat(now);
  const Nanos next = std::min(watch_overrun(now), now + kRoundPeriod);
  guard([&] { stalls_.check(now); });
  guard([&] { store_fetches(); });
  guard([&] { spiller_.catch_up(); });
  guard([&] { carry_mail(now); });
  thread_.set_interval(std::chrono::nanoseconds(std::max(next - monotonic_ns(), kMillisecond)));
}

// Returns when to look again: at the first moment at which any step can have overrun. A step is
// sampled then, and each time that its excess has grown by half.
Nanos Watchdog::watch_overrun(Nanos now) {
  const EventRing& ring = session_.recorder().ring();
  const format::Pulse pulse = ring.pulse();
  if (stacks_ == nullptr || pulse.pace_ns == 0) return now + suspicion_threshold(0);
  const Nanos threshold = suspicion_threshold(pulse.pace_ns);
  if (std::exchange(watched_step_start_ns_, pulse.step_start_ns) != pulse.step_start_ns) {
    next_sample_ns_ = pulse.step_start_ns + threshold;
  }
  if (now >= next_sample_ns_) {
    if (ring.phase() != kPaused) stacks_->ask(StackReader::Purpose::kOverrun);
    next_sample_ns_ = now + (now - pulse.step_start_ns - pulse.pace_ns) / 2;
  }
  return std::min(next_sample_ns_, now + threshold);
}

void Watchdog::store_fetches() {
  const FetchBoard* board = session_.fetch_board();
  if (board == nullptr) return;
  std::vector<format::Fetch> fetches;
  lost_fetches_ += board->read_from(next_fetch_, fetches);
  fetches_.append(fetches);
}

void Watchdog::carry_mail(Nanos now) {
  if (const auto reply = mailbox_.take_reply()) format::write_reply(dir_, *reply);
  if (now <= next_poll_ns_) return;
  const bool mirrored = session_.recorder().ring().is_mirrored();
  next_poll_ns_ = now + capture_poll_period(mirrored ? Storage::kMirrored : Storage::kDirect) / 2;
  const auto request = format::read_request(dir_);
  if (request && std::exchange(request_id_, request->id) != request->id) mailbox_.post(*request);
}

void Watchdog::guard(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    troubles_->note(
        kDiskTopic,
        disk_warning(error.what(), "Training goes on, but may no longer be recorded in full"));
  }
}

}  // namespace stepscope
