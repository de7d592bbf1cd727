#include "stepscope/tensorboard_observer.hpp"

#include "capture/sinks/sink_observer.hpp"
#include "capture/sinks/tensorboard/tensorboard_sink.hpp"

namespace stepscope {

TensorBoardObserver::TensorBoardObserver(const TensorBoardOptions& options)
    : BuiltinObserver(make_sink_observer({TensorBoardSink::kName, open_sink<TensorBoardSink>,
                                          options.log_dir, options.every, options.ranks})) {}

}  // namespace stepscope
