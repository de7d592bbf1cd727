#include "analysis/digest/trace/digest_codec.hpp"

#include <concepts>
#include <cstring>
#include <type_traits>

namespace stepscope {
namespace {

// Calls visit(members...). A structured binding must name every member, so a struct that gains one
// stops compiling here until it is stored too.
template <typename Struct, typename Visit>
void visit_members(Struct& whole, Visit& visit) {
  using Plain = std::remove_const_t<Struct>;
  if constexpr (std::same_as<Plain, TraceDigest>) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, aa, ab,
           ac] = whole;
    visit(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, aa, ab, ac);
  } else if constexpr (std::same_as<Plain, DeviceFeed>) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = whole;
    visit(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o);
  } else if constexpr (std::same_as<Plain, DeviceFigures>) {
    auto& [a, b, c, d, e, f, g, h, i, j, k] = whole;
    visit(a, b, c, d, e, f, g, h, i, j, k);
  } else if constexpr (std::same_as<Plain, TraceStep>) {
    auto& [a, b, c, d, e, f, g] = whole;
    visit(a, b, c, d, e, f, g);
  } else if constexpr (std::same_as<Plain, IdleCauses> || std::same_as<Plain, Warning>) {
    auto& [a, b, c, d, e, f] = whole;
    visit(a, b, c, d, e, f);
  } else if constexpr (std::same_as<Plain, OpTotal> || std::same_as<Plain, CopyTotal> ||
                       std::same_as<Plain, SyncTotal> || std::same_as<Plain, CollectiveSeries>) {
    auto& [a, b, c, d] = whole;
    visit(a, b, c, d);
  } else if constexpr (std::same_as<Plain, NamedTotal> || std::same_as<Plain, MemoryPeak> ||
                       std::same_as<Plain, CollectiveCall>) {
    auto& [a, b, c] = whole;
    visit(a, b, c);
  } else {
    auto& [a, b] = whole;
    visit(a, b);
  }
}

class DigestEncoder {
 public:
  template <typename... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }

  std::string bytes;

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (std::integral<T> || std::is_enum_v<T>) {
      const auto word = static_cast<std::int64_t>(value);
      bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
    } else if constexpr (std::same_as<T, std::string>) {
      put(value.size());
      bytes += value;
    } else if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (requires { value.size(); }) {
      put(value.size());
      for (const auto& element : value) put(element);
    } else {
      visit_members(value, *this);
    }
  }
};

// Past the end it reads zeros, so that loops end and no size exceeds the input's.
class DigestDecoder {
 public:
  explicit DigestDecoder(std::string_view bytes) : rest_(bytes) {}

  template <typename... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }

  bool fitted() const { return !overran_ && rest_.empty(); }

 private:
  std::string_view take(std::size_t size) {
    overran_ |= size > rest_.size();
    if (overran_) return {};
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::size_t word() {
    std::uint64_t word = 0;
    take(sizeof word).copy(reinterpret_cast<char*>(&word), sizeof word);
    return word;
  }

  template <typename T>
  void get(T& value) {
    if constexpr (std::integral<T> || std::is_enum_v<T>) {
      value = static_cast<T>(word());
    } else if constexpr (std::same_as<T, std::string>) {
      value = take(word());
    } else if constexpr (requires { value.has_value(); }) {
      if (word() != 0) get(value.emplace());
    } else if constexpr (requires { value.size(); }) {
      const std::size_t size = word();
      overran_ |= size > rest_.size() / sizeof(std::uint64_t);
      value.resize(overran_ ? 0 : size);
      for (auto& element : value) get(element);
    } else {
      visit_members(value, *this);
    }
  }

  std::string_view rest_;
  bool overran_ = false;
};

}  // namespace

std::string encode_digest(const TraceDigest& digest) {
  DigestEncoder encode;
  encode(digest);
  return std::move(encode.bytes);
}

std::optional<TraceDigest> decode_digest(std::string_view bytes) {
  DigestDecoder decode(bytes);
  TraceDigest digest;
  decode(digest);
  if (!decode.fitted()) return std::nullopt;
  return digest;
}

}  // namespace stepscope
