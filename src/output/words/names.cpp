#include "output/words/names.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace stepscope {
namespace {

// From a library's own name on; npos for the user's code.
std::size_t library_part(std::string_view frame) {
  for (const std::string_view folder :
       {"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"}) {
    const std::size_t at = frame.rfind(folder);
    if (at != std::string_view::npos) return frame.find('/', at + folder.size() - 1) + 1;
  }
  return trim(frame).starts_with("<frozen") ? 0 : std::string_view::npos;
}

}  // namespace

std::string shorten(std::string_view name, std::size_t characters) {
  std::string text = printable(name);
  if (character_count(text) <= characters) return text;
  // A character counts by its first byte, so this never stops inside one.
  std::size_t end = 0;
  while (character_count(std::string_view(text).substr(0, end + 1)) < characters) ++end;
  return text.substr(0, end) + "…";
}

std::string short_name(std::string name, std::size_t characters) {
  for (const std::string_view filler :
       {"void ", "at::native::", "(anonymous namespace)::", "autograd::engine::"}) {
    for (std::size_t at = 0; name.size() > characters && (at = name.find(filler, at)) < characters;)
      name.erase(at, filler.size());
  }
  return shorten(name, characters);
}

std::string rank_and_host(const RankDigest& rank) {
  const auto host = rank.latest().facts.text(format::fact::kHost);
  return fmt::format("rank {}{}", rank.rank, host ? " on " + *host : "");
}

std::string capitalised(std::string text) {
  if (!text.empty() && text[0] >= 'a' && text[0] <= 'z') text[0] -= 'a' - 'A';
  return text;
}

bool is_users_frame(std::string_view frame) {
  return library_part(frame) == std::string_view::npos;
}

std::string_view short_frame(std::string_view frame) {
  return trim(frame.substr(is_users_frame(frame) ? 0 : library_part(frame)));
}

std::string telling_frame(std::span<const std::string> frames) {
  const auto own = std::find_if(frames.rbegin(), frames.rend(), is_users_frame);
  const std::string& frame = own != frames.rend() ? *own : frames.back();
  return frame.substr(frame.rfind('/') + 1);
}

}  // namespace stepscope
