#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "import/run/recording.hpp"

namespace stepscope {

// What the training loader's workers did in an attempt's steady steps.
struct LoaderDigest {
  std::int64_t workers;
  std::int64_t fetches;
  Nanos sample_ns;       // that a worker takes over one
  double cpu_fraction;   // of that; the rest is waiting, as for storage or for a core
  double busy_fraction;  // of the workers' time
  Nanos making_ns;       // that the batches of one step take, summed over the workers
};

// Reads an attempt's fetches alongside its steps.
class LoaderSums {
 public:
  explicit LoaderSums(const Recording& recording);

  // Takes the steps after the warm-up, in order.
  void add(const Step& step);

  // Nothing without workers.
  std::optional<LoaderDigest> finish();

 private:
  struct FetchSums {
    void add(const model::Fetch& fetch);

    double count = 0;
    double samples = 0;
    double ns = 0;
    double cpu_ns = 0;
  };

  struct Period {
    Nanos start_ns;
    Nanos end_ns;
  };

  void add_fetches_before(Nanos time_ns);

  std::int64_t workers_;
  model::Stream<model::Fetch>::Iterator next_fetch_;
  std::optional<Nanos> first_step_ns_;
  std::deque<Period> training_;  // the latest periods of steps without evaluation
  FetchSums within_;             // those periods
  FetchSums before_;             // the first step
  double steps_ = 0;
  double steps_ns_ = 0;
  double samples_ = 0;
};

}  // namespace stepscope
