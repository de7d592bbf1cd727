// Trains with LibTorch and no Python: phases, windows of operators, and TensorBoard curves.
//
//   ./train && stepscope report runs/libtorch && tensorboard --logdir tb
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>

#include <cstdio>
#include <exception>
#include <stepscope/stepscope.hpp>

namespace {

void train() {
  torch::nn::Linear model(16, 1);
  torch::optim::SGD optimizer(model->parameters(), 0.05);
  const torch::Tensor truth = torch::randn({16, 1});

  const stepscope::ProfilerOptions windows{
      .schedule = stepscope::schedule({.wait = 2, .warmup = 1, .active = 3, .repeat = 5}),
      .trace_file = "trace.json",
      .record_shapes = true};
  stepscope::Run run({.dir = "runs/libtorch",
                      .observers = {std::make_shared<stepscope::ProfilerObserver>(windows),
                                    std::make_shared<stepscope::DeviceMemoryObserver>(),
                                    std::make_shared<stepscope::TensorBoardObserver>(
                                        stepscope::TensorBoardOptions{"tb"})}});

  torch::Tensor loss;
  for (int step = 0; step < 100; ++step) {
    torch::Tensor inputs;
    {
      const auto scope = run.phase("data");
      inputs = torch::randn({32, 16});
    }
    {
      const auto scope = run.phase("forward");
      loss = torch::mse_loss(model(inputs), inputs.mm(truth));
    }
    {
      const auto scope = run.phase("backward");
      loss.backward();
    }
    {
      const auto scope = run.phase("optimizer");
      optimizer.step();
      optimizer.zero_grad();
    }
    run.log("train/loss", loss.item<double>());
    run.step({{"samples", 32}});
  }
  run.close();
  std::printf("loss %.4f\n", loss.item<double>());
}

}  // namespace

int main() try { train(); } catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
