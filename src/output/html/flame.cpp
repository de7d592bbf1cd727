#include "output/html/flame.hpp"

#include <algorithm>
#include <map>
#include <queue>
#include <unordered_map>

#include "base/arithmetic.hpp"
#include "base/host.hpp"
#include "import/registry.hpp"
#include "model/call_stack.hpp"
#include "model/span_log.hpp"
#include "output/words/names.hpp"

namespace stepscope::html {
namespace {

// As flame.js knows them.
enum class FrameKind : std::uint8_t { kThread, kRange, kOperator, kPython, kRuntime };

class CallTree final : public model::EventSink {
 public:
  // This bounds the memory. Of a larger file, the tree has the first calls.
  static constexpr std::size_t kMostCalls = 3'000'000;

  void on_step(const model::StepMark& mark) override { add(mark, "step", FrameKind::kRange); }
  void on_python_call(const model::PythonCall& call) override {
    add(call, call.function, FrameKind::kPython);
  }
  void on_runtime_call(const model::RuntimeCall& call) override {
    add(call, call.name, FrameKind::kRuntime);
  }
  void on_span(const model::Span& span) override {
    if (span.kind == model::Span::Kind::kRange) add(span, span.name, FrameKind::kRange);
    if (span.kind == model::Span::Kind::kOperator) add(span, span.name, FrameKind::kOperator);
    if (span.kind == model::Span::Kind::kModule) add(span, span.name, FrameKind::kPython);
  }

  bool is_cut() const { return call_count_ > kMostCalls; }
  bool is_empty() const { return call_count_ == 0; }

  // Call it after the last event.
  void build() {
    calls_.seal();
    nodes_ = {{0, names.id_of("all threads"), FrameKind::kThread}};
    std::vector<Thread> threads(tracks.size());
    for (model::SpanLog::Cursor cursor(calls_); !cursor.done(); cursor.advance()) {
      const model::LoggedSpan& call = cursor.span();
      Thread& thread = threads[tracks.thread_index(call.track)];
      if (thread.root.node == 0) {
        thread.root.node =
            child_of(0, names.id_of("thread " + tracks.thread(call.track)), FrameKind::kThread);
      }
      nest(thread, call);
    }
  }

  // The largest nodes, each of whose parents is among them.
  void write(JsonWriter& json, std::size_t most_nodes) const {
    constexpr std::size_t kLongestName = 120;
    std::vector<std::vector<std::uint32_t>> children(nodes_.size());
    for (std::uint32_t i = 1; i < nodes_.size(); ++i) children[nodes_[i].parent].push_back(i);
    // Each entry has a node's time, its index, and its parent's place in the output.
    std::priority_queue<std::tuple<Nanos, std::uint32_t, std::size_t>> waiting;
    waiting.emplace(nodes_[0].total_ns, 0, 0);
    std::map<std::uint32_t, std::size_t> places;
    std::vector<std::string> written_names;
    json.key("nodes").array([&] {
      for (std::size_t place = 0; place < most_nodes && !waiting.empty(); ++place) {
        const auto [total_ns, index, parent] = waiting.top();
        waiting.pop();
        const Node& node = nodes_[index];
        const auto [name, is_new] = places.try_emplace(node.name, written_names.size());
        if (is_new) written_names.push_back(short_name(names[node.name], kLongestName));
        json.values(std::array<std::int64_t, 5>{
            static_cast<std::int64_t>(parent), static_cast<std::int64_t>(name->second),
            static_cast<std::int64_t>(node.kind), node.calls, total_ns});
        for (const std::uint32_t child : children[index])
          waiting.emplace(nodes_[child].total_ns, child, place);
      }
    });
    json.key("names").values(written_names);
  }

 private:
  struct OpenNode {
    std::uint32_t node = 0;
    Nanos filled_until = -model::kMaxTimeNs;  // by its children so far
  };
  struct Thread {
    OpenNode root;
    model::CallStack<OpenNode> stack;
  };
  struct Node {
    std::uint32_t parent;
    std::uint32_t name;
    FrameKind kind;
    std::int64_t calls = 0;
    Nanos total_ns = 0;
  };

  template <typename Event>
  void add(const Event& event, model::Name name, FrameKind kind) {
    if (++call_count_ > kMostCalls) return;
    calls_.add(
        {event.start_ns, event.end_ns, name, event.track, 0, static_cast<std::uint64_t>(kind)});
  }

  template <typename Event>
  void add(const Event& event, std::string_view name, FrameKind kind) {
    add(event, call_count_ < kMostCalls ? names.id_of(name) : 0, kind);
  }

  std::uint32_t child_of(std::uint32_t parent, std::uint32_t name, FrameKind kind) {
    const auto [known, is_new] =
        children_.try_emplace(std::uint64_t{parent} << 32U | name, nodes_.size());
    if (is_new) nodes_.push_back({parent, name, kind});
    return known->second;
  }

  // Where two siblings overlap, the earlier one has the time. Children then fit into their parent.
  void nest(Thread& thread, const model::LoggedSpan& call) {
    OpenNode& open = thread.stack.enter({call.start, call.end, call.name}).data;
    auto* const outer = thread.stack.parent();
    OpenNode& parent = outer != nullptr ? outer->data : thread.root;
    const Nanos start = std::clamp(parent.filled_until, call.start, call.end);
    parent.filled_until = std::max(parent.filled_until, call.end);
    open = {child_of(parent.node, call.name, static_cast<FrameKind>(call.detail)), start};
    ++nodes_[open.node].calls;
    add_saturating(nodes_[open.node].total_ns, call.end - start);
    if (outer != nullptr) return;
    add_saturating(nodes_[parent.node].total_ns, call.end - start);
    add_saturating(nodes_[0].total_ns, call.end - start);
  }

  std::size_t call_count_ = 0;
  model::SpanLog calls_;  // `detail` is a FrameKind
  std::vector<Node> nodes_;
  std::unordered_map<std::uint64_t, std::uint32_t> children_;
};

}  // namespace

void write_flame(JsonWriter& json, const RankDigest& rank, std::size_t most_nodes) {
  const auto is_readable = [](const WindowDigest& window) { return window.base_ns.has_value(); };
  const auto window = std::find_if(rank.windows.rbegin(), rank.windows.rend(), is_readable);
  if (window == rank.windows.rend()) return;
  CallTree tree;
  import_file(window->trace, tree, {.threads = usable_cores()});
  if (tree.is_empty()) return;
  tree.build();
  json.object([&] {
    json.key("rank").value(rank.rank);
    json.key("first_step").value(window->first_step);
    json.key("last_step").value(window->last_step);
    json.key("cut").value(tree.is_cut());
    tree.write(json, most_nodes);
  });
}

}  // namespace stepscope::html
