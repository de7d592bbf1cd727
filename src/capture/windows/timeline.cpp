#include "capture/windows/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "import/vocabulary.hpp"

namespace stepscope {
namespace {

class TimelineBuilder final : public model::EventSink {
 public:
  TimelineBuilder() { names.id_of(""); }

  void on_step(const model::StepMark& mark) override {
    on_span({model::Span::Kind::kRange,
             names.id_of(fmt::format("{}{}", kStepMarkPrefix, mark.step)), mark.track,
             mark.start_ns, mark.end_ns, mark.id});
  }

  void on_span(const model::Span& span) override {
    const bool on_device = span.kind == model::Span::Kind::kDeviceRange;
    const bool is_range = span.kind == model::Span::Kind::kRange || on_device;
    const model::NameTraits traits = names.traits(span.name);
    if ((!is_range && span.kind != model::Span::Kind::kOperator) || traits.is_hidden) return;

    std::vector<Timeline::Event>& events = events_of(span.track);
    if (!on_device && span.id.value_or(0) != 0) {
      spans_by_id_[span.id.value_or(0)] = {span.track, events.size()};
    }
    const int flags = (is_range ? Timeline::kUserRange : 0) |
                      (span.is_async ? Timeline::kAsync : 0) |
                      (on_device ? Timeline::kOnDevice : 0) |
                      (span.is_backward_function ? Timeline::kBackwardFunction : 0);
    events.push_back({.start_ns = span.start_ns,
                      .end_ns = span.end_ns,
                      .name = span.name,
                      .shapes = span.shapes.empty() ? 0 : names.id_of(span.shapes),
                      .sequence = span.sequence,
                      .flags = static_cast<std::uint8_t>(flags),
                      .is_dispatch_mode = traits.is_dispatch_mode});
  }

  void on_runtime_call(const model::RuntimeCall& call) override {
    events_of(call.track)
        .push_back({.start_ns = call.start_ns, .end_ns = call.end_ns, .name = call.name});
  }

  void on_device_work(const model::DeviceWork& work) override {
    if (work.span_id) add_saturating(kernel_ns_by_id_[*work.span_id], work.end_ns - work.start_ns);
    events_of(work.track)
        .push_back({.start_ns = work.start_ns,
                    .end_ns = work.end_ns,
                    .name = work.name,
                    .flags = Timeline::kOnDevice});
  }

  void on_allocation(const model::Allocation& allocation) override {
    if (!allocation.time_ns || !allocation.bytes) return;
    const std::int64_t bytes = *allocation.bytes;
    timeline_.allocations.push_back({*allocation.time_ns, allocation.is_on_host ? bytes : 0,
                                     allocation.is_on_host ? 0 : bytes});
  }

  Timeline finish(Nanos base_ns) {
    for (const auto& [id, ns] : kernel_ns_by_id_) {
      const auto span = spans_by_id_.find(id);
      if (span != spans_by_id_.end())
        events_[span->second.first][span->second.second].kernel_ns = ns;
    }
    for (model::Name name = 0; name < names.size(); ++name) timeline_.texts.push_back(names[name]);
    for (model::Track track = 0; track < events_.size(); ++track) {
      if (!events_[track].empty()) finish_track(track, base_ns);
    }
    for (Timeline::Allocation& allocation : timeline_.allocations) allocation.time_ns += base_ns;
    std::ranges::stable_sort(timeline_.allocations, {}, &Timeline::Allocation::time_ns);
    return std::move(timeline_);
  }

 private:
  std::vector<Timeline::Event>& events_of(model::Track track) {
    if (track >= events_.size()) events_.resize(track + 1);
    return events_[track];
  }

  void finish_track(model::Track track, Nanos base_ns) {
    std::vector<Timeline::Event>& events = events_[track];
    const auto order = [](const Timeline::Event& event) {
      return std::pair(event.start_ns, -event.end_ns);
    };
    if (!std::ranges::is_sorted(events, {}, order)) std::ranges::stable_sort(events, {}, order);
    for (Timeline::Event& event : events) {
      event.start_ns += base_ns;
      event.end_ns += base_ns;
    }
    timeline_.tracks.push_back(
        {parse_integer(tracks.thread(track)).value_or(0), std::move(events)});
  }

  Timeline timeline_;
  std::vector<std::vector<Timeline::Event>> events_;  // by track
  std::unordered_map<std::int64_t, std::pair<model::Track, std::size_t>> spans_by_id_;
  std::unordered_map<std::int64_t, Nanos> kernel_ns_by_id_;
};

}  // namespace

Timeline Timeline::from(const std::function<model::SourceInfo(model::EventSink&)>& read) {
  TimelineBuilder builder;
  return builder.finish(read(builder).base_time_ns.value_or(0));
}

}  // namespace stepscope
