// Labelled sentences, which the terminal and the page each lay out in their own way.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepscope {

enum class Tone { kPlain, kStrong, kGood, kBad };

// The label of a line that goes on with the topic of the line before.
inline constexpr std::string_view kContinued;

struct Line {
  std::string_view label;  // a literal, such as "Step time"
  std::string text;
  Tone tone = Tone::kPlain;
};

class Lines : public std::vector<Line> {
 public:
  void add(std::string_view label, std::string text, Tone tone = Tone::kPlain) {
    push_back({label, std::move(text), tone});
  }
};

// A statement, and what to do about it.
struct Wording {
  std::string message;
  std::string advice = {};
};

}  // namespace stepscope
