// The simulated device's time: streams, the launch queue, events and capture. It knows no torch.
//
// Nothing runs here. An operation starts at the latest of three moments: when the host issued it,
// when its stream came free, and when what it waits for happened. So device times are exact even on
// a busy machine. All moments are nanoseconds of CLOCK_MONOTONIC, which the ranks of a job share.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

namespace sim {

constexpr int kDevices = 2;
constexpr std::int64_t kUnknown = std::numeric_limits<std::int64_t>::max();

// Python sees this and `Counts` through ctypes, in __init__.py.
struct Settings {
  std::int64_t queue_depth = 1000;
  std::int64_t capacity = std::int64_t{16} << 30;
  double elapsed_time_delay = 0;
  double flops_per_second = 0;  // 0: matrix products take no time
  double collective_time = 1e-4;
  bool returns_work = false;
  bool frozen = false;
  bool failing_events = false;
};

struct Counts {
  std::int64_t synchronisations = 0;
  std::int64_t events_touched_in_capture = 0;
  std::int64_t records = 0;
  std::int64_t queries = 0;
  std::int64_t elapsed_times = 0;
  std::int64_t events_made = 0;
};

extern "C" Settings sim_settings;
extern "C" Counts sim_counts;

struct Stream {
  int device = 0;
  std::int64_t id = 0;  // 0 is the default stream
};

// A point in a stream. Its moment is unknown while a collective before it lacks a rank.
struct Stamp {
  std::int64_t at = kUnknown;
  bool captured = false;
};

struct Event {
  bool timing = false;
  std::shared_ptr<Stamp> stamp;
};

// When one rank's device reaches each of its collectives. It lies in memory that the ranks share.
struct Lane {
  static constexpr std::int64_t kSlots = 8192;
  std::atomic<std::int64_t> reached;
  std::int64_t arrivals[kSlots];
};

// The ranks that take part in a series of collectives.
struct Party {
  Lane* own = nullptr;
  std::vector<Lane*> all;
  std::int64_t issued = 0;
};

struct Kernel {
  double seconds = 0;
  std::shared_ptr<Party> party;  // for a collective
};
using Graph = std::vector<Kernel>;

int& current_device();
Stream current_stream(int device = current_device());
void set_stream(Stream stream);
Stream new_stream(int device);

// Blocks while the launch queue is full.
void launch(Stream stream, const Kernel& kernel);
std::shared_ptr<Stamp> stamp(Stream stream);
void wait(Stream stream, const std::shared_ptr<Stamp>& stamp);
bool reached(const Stamp& stamp);

void record(Event& event, Stream stream);
bool query(const Event& event);
double elapsed_ms(const Event& start, const Event& end);

bool is_idle(Stream stream);
void synchronize(Stream stream);
void synchronize(const Event& event);
void synchronize(int device);

// As in CUDA's global mode, a query or a synchronisation during a capture raises, and so does the
// capture's end.
void begin_capture(Stream stream);
Graph end_capture();
bool is_capturing(Stream stream);
void replay(Stream stream, const Graph& graph);

}  // namespace sim
