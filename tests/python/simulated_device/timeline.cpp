#include "timeline.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <queue>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

namespace sim {

Settings sim_settings;
Counts sim_counts;

namespace {

using Lock = std::unique_lock<std::mutex>;
using Key = std::pair<int, std::int64_t>;
constexpr std::int64_t kPollNs = 500'000;

struct Operation {
  Kernel kernel;
  std::shared_ptr<Stamp> after;
  std::shared_ptr<Stamp> done;
  std::int64_t issued = 0;
  std::int64_t sequence = 0;  // among its party's collectives
};

struct Queue {
  std::int64_t free_at = 0;
  std::deque<Operation> undecided;  // those whose end is not known yet
};

struct Device {
  std::map<std::int64_t, Queue> streams;
  std::priority_queue<std::int64_t, std::vector<std::int64_t>, std::greater<>> ends;
  std::int64_t undecided = 0;
  std::int64_t streams_made = 0;
};

struct Capture {
  std::set<Key> streams;
  Graph graph;
  bool invalid = false;
};

struct State {
  std::mutex mutex;
  Device devices[kDevices];
  std::optional<Capture> capture;
  bool polling = false;
  bool launched_since_elapsed_time = false;
};

// Never destroyed: autograd's threads outlive static objects.
State& state = *new State;
thread_local std::int64_t current_streams[kDevices];

std::int64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }
Key key(Stream stream) { return {stream.device, stream.id}; }
bool captures(Stream stream) { return state.capture && state.capture->streams.count(key(stream)); }

void check(bool condition, const char* message) {
  if (!condition) throw std::runtime_error(std::string("sim error: ") + message);
}

void forbid_in_capture() {
  if (state.capture) state.capture->invalid = true;
  check(!state.capture, "operation not permitted when stream is capturing");
}

std::int64_t start_of(const Operation& operation, std::int64_t free_at) {
  auto start = std::max({operation.issued, free_at, operation.after ? operation.after->at : 0});
  const auto& party = operation.kernel.party;
  if (!party || start == kUnknown) return start;
  const auto slot = operation.sequence % Lane::kSlots;
  if (party->own->reached < operation.sequence) return kUnknown;
  if (party->own->reached == operation.sequence) {
    party->own->arrivals[slot] = start;
    ++party->own->reached;
  }
  for (const Lane* lane : party->all) {
    if (lane->reached <= operation.sequence) return kUnknown;
    start = std::max(start, lane->arrivals[slot]);
  }
  return start;
}

// Works out every end that can be known, and says whether that was all of them.
bool decide() {
  bool progress = true, all = true;
  while (std::exchange(progress, false)) {
    all = true;
    for (Device& device : state.devices) {
      if (device.undecided == 0) continue;
      for (auto& [id, queue] : device.streams) {
        for (; !queue.undecided.empty(); queue.undecided.pop_front()) {
          const Operation& next = queue.undecided.front();
          const auto start = start_of(next, queue.free_at);
          if (start == kUnknown) break;
          queue.free_at = start + static_cast<std::int64_t>(next.kernel.seconds * 1e9);
          if (next.done) next.done->at = queue.free_at;
          device.ends.push(queue.free_at);
          --device.undecided;
          progress = true;
        }
      }
      all = all && device.undecided == 0;
    }
  }
  return all;
}

// Sleeps until `moment()`, which may be unknown at first.
template <class Moment>
void sleep_until(Lock& lock, const Moment& moment) {
  for (;;) {
    const bool decided = decide();
    const std::int64_t left = moment() - now();
    if (left <= 0) return;
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::nanoseconds(decided ? left : std::min(left, kPollNs)));
    lock.lock();
  }
}

// A device goes on whatever its host does, and the other ranks need to hear of its arrivals.
void poll_other_ranks() {
  Lock lock(state.mutex);
  sleep_until(lock, [] { return decide() ? 0 : kUnknown; });
  state.polling = false;
}

void enqueue(Lock& lock, Stream stream, Operation operation) {
  Device& device = state.devices[stream.device];
  sleep_until(lock, [&]() -> std::int64_t {
    for (const auto moment = now(); !device.ends.empty() && device.ends.top() <= moment;) {
      device.ends.pop();
    }
    if (std::ssize(device.ends) + device.undecided < sim_settings.queue_depth) return 0;
    return device.ends.empty() ? kUnknown : std::max(device.ends.top(), now() + kPollNs / 10);
  });
  operation.issued = now();
  if (operation.kernel.party) operation.sequence = operation.kernel.party->issued++;
  device.streams[stream.id].undecided.push_back(std::move(operation));
  ++device.undecided;
  if (!decide() && !std::exchange(state.polling, true)) std::thread(poll_other_ranks).detach();
}

std::shared_ptr<Stamp> add_stamp(Lock& lock, Stream stream) {
  auto made = std::make_shared<Stamp>();
  made->captured = captures(stream);
  if (!made->captured) enqueue(lock, stream, {.done = made});
  return made;
}

std::int64_t end_of(const Queue& queue) {
  return queue.undecided.empty() ? queue.free_at : kUnknown;
}

std::int64_t end_of(const Device& device) {
  std::int64_t end = 0;
  for (const auto& [id, queue] : device.streams) end = std::max(end, end_of(queue));
  return end;
}

void check_readable(const Event& event) {
  check(!sim_settings.failing_events, "unspecified launch failure");
  if (state.capture) ++sim_counts.events_touched_in_capture;
  forbid_in_capture();
  check(!event.stamp->captured,
        "operation not permitted on an event last recorded in a capturing stream");
}

bool is_complete(const Event& event) {
  decide();
  return !sim_settings.frozen && event.stamp->at <= now();
}

template <class Moment>
void synchronize_until(Lock& lock, const Moment& moment) {
  ++sim_counts.synchronisations;
  forbid_in_capture();
  sleep_until(lock, moment);
}

}  // namespace

int& current_device() {
  thread_local int device = 0;
  return device;
}

Stream current_stream(int device) { return {device, current_streams[device]}; }
void set_stream(Stream stream) { current_streams[stream.device] = stream.id; }

Stream new_stream(int device) {
  const Lock lock(state.mutex);
  return {device, ++state.devices[device].streams_made};
}

void launch(Stream stream, const Kernel& kernel) {
  Lock lock(state.mutex);
  if (!captures(stream)) {
    state.launched_since_elapsed_time = true;
    return enqueue(lock, stream, {.kernel = kernel});
  }
  Graph& graph = state.capture->graph;
  if (graph.empty() || graph.back().party || kernel.party) return graph.push_back(kernel);
  graph.back().seconds += kernel.seconds;
}

std::shared_ptr<Stamp> stamp(Stream stream) {
  Lock lock(state.mutex);
  return add_stamp(lock, stream);
}

void wait(Stream stream, const std::shared_ptr<Stamp>& stamp) {
  Lock lock(state.mutex);
  if (stamp->captured) {
    if (state.capture) state.capture->streams.insert(key(stream));
  } else if (!captures(stream)) {
    enqueue(lock, stream, {.after = stamp});
  }
}

bool reached(const Stamp& stamp) {
  const Lock lock(state.mutex);
  decide();
  return stamp.at <= now();
}

void record(Event& event, Stream stream) {
  Lock lock(state.mutex);
  // Autograd orders streams with events that have no timing, also during a capture.
  if (event.timing) {
    check(!sim_settings.failing_events, "unspecified launch failure");
    ++sim_counts.records;
    if (!event.stamp) ++sim_counts.events_made;
    if (state.capture) ++sim_counts.events_touched_in_capture;
  }
  event.stamp = add_stamp(lock, stream);
}

bool query(const Event& event) {
  const Lock lock(state.mutex);
  ++sim_counts.queries;
  check_readable(event);
  return is_complete(event);
}

double elapsed_ms(const Event& start, const Event& end) {
  Lock lock(state.mutex);
  ++sim_counts.elapsed_times;
  for (const Event* event : {&start, &end}) {
    check_readable(*event);
    check(event->timing, "the event was made without timing");
    check(is_complete(*event), "device not ready");
  }
  if (std::exchange(state.launched_since_elapsed_time, false)) {
    const auto until = now() + static_cast<std::int64_t>(sim_settings.elapsed_time_delay * 1e9);
    sleep_until(lock, [&] { return until; });
  }
  // CUDA's result is a float: after an hour, its steps are a quarter of a millisecond.
  return static_cast<float>(static_cast<double>(end.stamp->at - start.stamp->at) / 1e6);
}

bool is_idle(Stream stream) {
  const Lock lock(state.mutex);
  if (captures(stream)) forbid_in_capture();
  decide();
  return end_of(state.devices[stream.device].streams[stream.id]) <= now();
}

void synchronize(Stream stream) {
  Lock lock(state.mutex);
  synchronize_until(lock, [&] { return end_of(state.devices[stream.device].streams[stream.id]); });
}

void synchronize(const Event& event) {
  Lock lock(state.mutex);
  check_readable(event);
  synchronize_until(lock, [&] { return event.stamp->at; });
}

void synchronize(int device) {
  Lock lock(state.mutex);
  synchronize_until(lock, [&] { return end_of(state.devices[device]); });
}

void begin_capture(Stream stream) {
  const Lock lock(state.mutex);
  check(!state.capture, "a capture is already under way");
  state.capture = Capture{.streams = {key(stream)}};
}

Graph end_capture() {
  const Lock lock(state.mutex);
  check(state.capture.has_value(), "no capture is under way");
  Capture capture = *std::exchange(state.capture, std::nullopt);
  check(!capture.invalid, "operation failed due to a previous error during capture");
  return std::move(capture.graph);
}

bool is_capturing(Stream stream) {
  const Lock lock(state.mutex);
  return captures(stream);
}

void replay(Stream stream, const Graph& graph) {
  for (const Kernel& kernel : graph) launch(stream, kernel);
}

// What Python calls. Each function that can fail returns the error's message, or null.
namespace {

template <class Call>
const char* error_of(const Call& call) {
  thread_local std::string message;
  try {
    call();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

extern "C" {

void sim_launch(double seconds) { launch(current_stream(), {.seconds = seconds}); }
bool sim_is_capturing() { return is_capturing(current_stream()); }
Graph* sim_new_graph() { return new Graph; }
void sim_delete_graph(Graph* graph) { delete graph; }
void sim_replay(const Graph* graph) { replay(current_stream(), *graph); }

const char* sim_begin_capture() {
  return error_of([] { begin_capture(current_stream()); });
}

const char* sim_end_capture(Graph* graph) {
  return error_of([&] { *graph = end_capture(); });
}

void sim_drain() {
  Lock lock(state.mutex);
  for (const Device& device : state.devices) sleep_until(lock, [&] { return end_of(device); });
}

// Gives the other ranks some time to reach the collectives that this one has queued.
void sim_await_ranks(double seconds) {
  Lock lock(state.mutex);
  const auto deadline = now() + static_cast<std::int64_t>(seconds * 1e9);
  sleep_until(lock, [&] { return decide() ? 0 : deadline; });
}
}

}  // namespace sim
