#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <string_view>

#include "base/output.hpp"

namespace stepscope {

// Streams strict JSON in valid UTF-8, whatever bytes its strings hold.
class JsonWriter {
 public:
  // Containers nested deeper than `indented_levels` stay on one line.
  JsonWriter(Output& output, int indented_levels)
      : output_(output), indented_levels_(indented_levels) {}

  template <std::invocable Members>
  void object(Members&& members) {
    open("{");
    members();
    close("}");
  }

  template <std::invocable Elements>
  void array(Elements&& elements) {
    open("[");
    elements();
    close("]");
  }

  JsonWriter& key(std::string_view name);

  void value(std::string_view text);
  void value(const char* text) { value(std::string_view(text)); }
  void value(bool flag) { literal(flag ? "true" : "false"); }
  void value(std::nullopt_t /*unknown*/) { literal("null"); }
  void value(double number);  // JSON cannot spell NaN or infinity: they become null

  template <std::integral Integer>
  void value(Integer number) {
    const fmt::format_int digits(number);
    literal({digits.data(), digits.size()});
  }

  template <typename T>
  void value(const std::optional<T>& known) {
    known ? value(*known) : value(std::nullopt);
  }

  template <typename Range>
  void values(const Range& range) {
    array([&] {
      for (const auto& element : range) value(element);
    });
  }

  // An object, from a range of pairs.
  template <typename Range>
  void members(const Range& range) {
    object([&] {
      for (const auto& [name, member] : range) key(name).value(member);
    });
  }

  // A value that is JSON already.
  void literal(std::string_view json);

 private:
  void open(std::string_view bracket);
  void close(std::string_view bracket);
  void separate();
  void break_line();

  Output& output_;
  int indented_levels_;
  int depth_ = 0;
  bool first_ = true;
  bool after_key_ = false;
};

// Text as a JSON string, with its quotes.
inline std::string json_string(std::string_view text) {
  return text_from([&](Output& output) { JsonWriter(output, 0).value(text); });
}

}  // namespace stepscope
