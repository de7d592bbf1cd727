#include "capture/collectors/loader/loader_info.hpp"

#include <string>

#include "capture/session/session.hpp"
#include "format/loader_facts.hpp"

namespace stepscope {

void write_loader_facts(Session& session, const LoaderInfo& loader) {
  namespace fact = format::fact;
  session.write_fact(fact::kLoaderWorkers, std::to_string(loader.workers));
  session.write_fact(fact::kLoaderPersistent, loader.persistent_workers ? "1" : "0");
  session.write_fact(fact::kLoaderPinned, loader.pin_memory ? "1" : "0");
  session.write_fact(fact::kLoaderIterable, loader.iterable ? "1" : "0");
  if (loader.batch_size) {
    session.write_fact(fact::kLoaderBatchSize, std::to_string(*loader.batch_size));
  }
}

}  // namespace stepscope
