#pragma once

#include <span>
#include <vector>

#include "format/recording.hpp"

namespace stepscope {

// The steps of an attempt that can be judged, and what each cost on its clock.
class StepCosts {
 public:
  struct Cost {
    const Step* step;
    Nanos ns;
    Nanos wait_ns;    // of that, for other ranks
    double elements;  // in its batches; 0 if not known
  };

  // Leaves out the first `warmup` steps, those in windows that were asked for, and pending ones.
  StepCosts(const Recording& recording, std::size_t warmup);

  const Recording& recording() const { return recording_; }
  std::span<const Cost> steps() const { return steps_; }

  // Whether waits for other ranks could hide in its forward and backward passes.
  bool hides_waits() const { return by_device_ || !has_waits_; }

  // Calls visit(name, ns, wait_ns). The wait is part of the phase.
  template <typename Visit>
  void for_each_phase(const Step& step, Visit&& visit) const {
    const auto figures = recording_.figures_of(step);
    const auto wait_kind =
        step.clock == Clock::kDevice ? Figure::Kind::kDeviceWait : Figure::Kind::kWait;
    recording_.for_each_timed_phase(step, [&](NameId name, Nanos ns) {
      Nanos wait = name == kCommunication ? ns : 0;
      for (const Figure& figure : figures) {
        if (figure.kind == wait_kind && figure.name == name)
          wait = std::min(static_cast<Nanos>(figure.number), ns);
      }
      visit(name, ns, wait);
    });
  }

  Nanos time_of(const Step& step, NameId phase) const;

  // What is typical of some steps, which must not be none.
  struct Typical {
    struct Phase {
      NameId name;
      Nanos own_ns;
      Nanos wait_ns;
    };

    Phase of(NameId name) const;

    std::vector<Phase> phases;
    std::vector<std::pair<NameId, double>> work;  // `other` stands for the batches' elements
  };
  Typical typical_of(std::span<const Cost> steps) const;

  // By how many times the first has more work than the second, in whichever kind most; at least 1.
  static double work_ratio(const Typical& more, const Typical& less);

 private:
  const Recording& recording_;
  bool by_device_ = false;
  bool has_waits_ = false;
  std::vector<Cost> steps_;
};

}  // namespace stepscope
