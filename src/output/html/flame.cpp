#include "output/html/flame.hpp"

#include <algorithm>
#include <map>
#include <queue>
#include <unordered_map>

#include "analysis/digest/trace/text_ids.hpp"
#include "analysis/digest/trace/trace_vocabulary.hpp"
#include "base/arithmetic.hpp"
#include "base/host.hpp"
#include "import/chrome/trace_reader.hpp"
#include "output/words/names.hpp"

namespace stepscope::html {
namespace {

// As flame.js knows them.
enum class FrameKind : std::uint8_t { kThread, kRange, kOperator, kPython, kRuntime };

std::optional<FrameKind> frame_kind_of(std::string_view category) {
  switch (category_of(category)) {
    case EventCategory::kRange:
      return FrameKind::kRange;
    case EventCategory::kOperator:
      return FrameKind::kOperator;
    case EventCategory::kPython:
      return FrameKind::kPython;
    case EventCategory::kRuntime:
      return FrameKind::kRuntime;
    default:
      return std::nullopt;
  }
}

class CallTree {
 public:
  // The memory that it takes is bounded, so of a larger file it has the first calls.
  static constexpr std::size_t kMostCalls = 3'000'000;

  void add(const TraceEvent& event) {
    if (event.type != 'X' || !event.start_ns || !event.duration_ns || *event.duration_ns < 0)
      return;
    const auto kind = frame_kind_of(event.category);
    Nanos end = 0;
    if (!kind || __builtin_add_overflow(*event.start_ns, *event.duration_ns, &end) ||
        ++seen_ > kMostCalls)
      return;
    const std::uint32_t name = names_.id_of(step_number(event.name) ? "step" : event.name);
    threads_[names_.id_of(fmt::format("thread {}", event.tid))].push_back(
        {*event.start_ns, end, name, *kind});
  }

  bool is_cut() const { return seen_ > kMostCalls; }
  bool is_empty() const { return threads_.empty(); }

  void grow() {
    nodes_ = {{0, names_.id_of("all threads"), FrameKind::kThread}};
    for (auto& [name, calls] : threads_) {
      const std::uint32_t thread = child_of(0, name, FrameKind::kThread);
      std::ranges::sort(calls, [](const Call& a, const Call& b) {
        return std::tie(a.start, b.end) < std::tie(b.start, a.end);
      });
      nest(thread, calls);
      add_saturating(nodes_[0].total_ns, nodes_[thread].total_ns);
    }
  }

  // The largest nodes, each of whose parents is among them.
  void write(JsonWriter& json, std::size_t most_nodes) const {
    constexpr std::size_t kLongestName = 120;
    std::vector<std::vector<std::uint32_t>> children(nodes_.size());
    for (std::uint32_t i = 1; i < nodes_.size(); ++i) children[nodes_[i].parent].push_back(i);
    std::priority_queue<std::tuple<Nanos, std::uint32_t, std::size_t>>
        waiting;  // and the parent's place
    waiting.emplace(nodes_[0].total_ns, 0, 0);
    std::map<std::uint32_t, std::size_t> places;
    std::vector<std::string> names;
    json.key("nodes").array([&] {
      for (std::size_t place = 0; place < most_nodes && !waiting.empty(); ++place) {
        const auto [total_ns, index, parent] = waiting.top();
        waiting.pop();
        const Node& node = nodes_[index];
        const auto [name, is_new] = places.try_emplace(node.name, names.size());
        if (is_new) names.push_back(short_name(names_[node.name], kLongestName));
        json.values(std::array<std::int64_t, 5>{
            static_cast<std::int64_t>(parent), static_cast<std::int64_t>(name->second),
            static_cast<std::int64_t>(node.kind), node.calls, total_ns});
        for (const std::uint32_t child : children[index])
          waiting.emplace(nodes_[child].total_ns, child, place);
      }
    });
    json.key("names").values(names);
  }

 private:
  struct Call {
    Nanos start;
    Nanos end;
    std::uint32_t name;
    FrameKind kind;
  };
  struct Node {
    std::uint32_t parent;
    std::uint32_t name;
    FrameKind kind;
    std::int64_t calls = 0;
    Nanos total_ns = 0;
  };

  std::uint32_t child_of(std::uint32_t parent, std::uint32_t name, FrameKind kind) {
    const auto [known, is_new] =
        children_.try_emplace(std::uint64_t{parent} << 32U | name, nodes_.size());
    if (is_new) nodes_.push_back({parent, name, kind});
    return known->second;
  }

  // A call that outlasts the one in which it began is cut there, so children never pass a parent.
  void nest(std::uint32_t thread, std::span<const Call> calls) {
    std::vector<std::pair<std::uint32_t, Nanos>> open;
    for (const Call& call : calls) {
      while (!open.empty() && open.back().second <= call.start) open.pop_back();
      const Nanos end = open.empty() ? call.end : std::min(call.end, open.back().second);
      const std::uint32_t node =
          child_of(open.empty() ? thread : open.back().first, call.name, call.kind);
      ++nodes_[node].calls;
      add_saturating(nodes_[node].total_ns, end - call.start);
      if (open.empty()) add_saturating(nodes_[thread].total_ns, end - call.start);
      open.emplace_back(node, end);
    }
  }

  std::size_t seen_ = 0;
  TextIds names_;
  std::map<std::uint32_t, std::vector<Call>> threads_;
  std::vector<Node> nodes_;
  std::unordered_map<std::uint64_t, std::uint32_t> children_;
};

}  // namespace

void write_flame(JsonWriter& json, const RankDigest& rank, std::size_t most_nodes) {
  const auto is_readable = [](const WindowDigest& window) { return window.base_ns.has_value(); };
  const auto window = std::find_if(rank.windows.rbegin(), rank.windows.rend(), is_readable);
  if (window == rank.windows.rend()) return;
  CallTree tree;
  read_trace(window->trace, [&](const TraceEvent& event) { tree.add(event); },
             {.threads = usable_cores()});
  if (tree.is_empty()) return;
  tree.grow();
  json.object([&] {
    json.key("rank").value(rank.rank);
    json.key("first_step").value(window->first_step);
    json.key("last_step").value(window->last_step);
    json.key("cut").value(tree.is_cut());
    tree.write(json, most_nodes);
  });
}

}  // namespace stepscope::html
