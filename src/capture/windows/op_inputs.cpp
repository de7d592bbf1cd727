#include "capture/windows/op_inputs.hpp"

#include <fmt/format.h>

#include <cstring>
#include <span>
#include <vector>

#include "base/json_writer.hpp"

namespace stepscope {
namespace {

using InputWords = std::span<const std::int64_t>;

InputWords take_words(InputWords& words, std::int64_t count) {
  const InputWords taken = words.first(static_cast<std::size_t>(count));
  words = words.subspan(taken.size());
  return taken;
}

std::string take_dims(InputWords& words) {
  const std::int64_t type = take_words(words, 1)[0];
  if (type >= 0)
    return fmt::format("[{}]", fmt::join(take_words(words, take_words(words, 1)[0]), ", "));
  std::vector<std::string> tensors(
      type == kStepscopeTensorList ? static_cast<std::size_t>(take_words(words, 1)[0]) : 0);
  for (std::string& tensor : tensors) tensor = take_dims(words);
  return fmt::format("[{}]", fmt::join(tensors, ", "));
}

}  // namespace

OpInputs spell_inputs(std::string_view bytes, const StepscopeBridge& bridge) {
  std::vector<std::int64_t> all(bytes.size() / sizeof(std::int64_t));
  std::memcpy(all.data(), bytes.data(), bytes.size());
  std::vector<std::string> dims;
  std::vector<std::string> types;
  for (InputWords words = all; !words.empty();) {
    const std::int64_t type = words[0];
    types.push_back(json_string(type >= 0                      ? bridge.type_name(type)
                                : type == kStepscopeScalar     ? "Scalar"
                                : type == kStepscopeScalarList ? "ScalarList"
                                : type == kStepscopeTensorList ? "TensorList"
                                                               : ""));
    dims.push_back(take_dims(words));
  }
  return {fmt::format("[{}]", fmt::join(dims, ", ")), fmt::format("[{}]", fmt::join(types, ", "))};
}

}  // namespace stepscope
