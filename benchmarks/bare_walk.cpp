#include "bare_walk.hpp"

#include <simdjson.h>

namespace stepscope {
namespace {

namespace ondemand = simdjson::ondemand;

double number_or_length(ondemand::value value) {
  if (value.type() == ondemand::json_type::number) return value.get_double();
  if (value.type() != ondemand::json_type::string) return 0;
  return static_cast<double>(std::string_view(value.get_string()).size());
}

double walk_arguments(ondemand::object arguments) {
  double sum = 0;
  for (ondemand::field field : arguments) {
    const ondemand::raw_json_string key = field.key();
    if (key == "External id" || key == "correlation" || key == "bytes" || key == "Bytes" ||
        key == "Device Type" || key == "Device Id" || key == "Total Allocated" ||
        key == "Total Reserved" || key == "name" || key == "Collective name" ||
        key == "Process Group Name") {
      sum += number_or_length(field.value());
    }
  }
  return sum;
}

double walk_events(ondemand::array events) {
  double sum = 0;
  for (ondemand::object event : events) {
    for (ondemand::field field : event) {
      const ondemand::raw_json_string key = field.key();
      if (key == "ph" || key == "cat" || key == "name" || key == "pid" || key == "tid" ||
          key == "ts" || key == "dur" || key == "id") {
        sum += number_or_length(field.value());
      } else if (key == "args") {
        sum += walk_arguments(field.value());
      }
    }
  }
  return sum;
}

}  // namespace

struct BareWalk::State {
  simdjson::padded_string text;
  ondemand::parser parser;
};

BareWalk::BareWalk(const fs::path& path) : state_(std::make_unique<State>()) {
  state_->text = simdjson::padded_string::load(path.string());
}

BareWalk::~BareWalk() = default;

double BareWalk::walk() {
  ondemand::document document = state_->parser.iterate(state_->text);
  if (document.type() == ondemand::json_type::array) return walk_events(document.get_array());
  return walk_events(document["traceEvents"].get_array());
}

}  // namespace stepscope
