#pragma once

#include "analysis/findings/finding.hpp"

namespace stepscope::rules {

// A device communicates with no compute beside it. A wait for a straggler is not counted again.
struct ExposedCommunication {
  static constexpr std::string_view kKind = "exposed_communication";
  static std::optional<Found<ExposedCommunication>> find(const Job& job);

  CostBasis basis;
  std::optional<std::string> operation;  // that takes longest, as CollectiveSeries spells it
  bool excludes_straggler = false;
  bool sees_peers = false;  // Other ranks have traces too.

  void fields(auto&& field) const {
    basis.fields(field);
    field("operation", operation);
    field("excludes_straggler", excludes_straggler);
    field("sees_peers", sees_peers);
  }
};

}  // namespace stepscope::rules
