// Fits y = 3x by gradient descent, and records it. Making the batches is the slow part.
#include <cstdio>
#include <random>
#include <stepscope/stepscope.hpp>
#include <vector>

int main() {
  constexpr int kBatchSize = 4096;
  std::mt19937 generator(std::random_device{}());
  std::normal_distribution<double> normal;
  std::vector<double> batch(kBatchSize);
  double slope = 0;

  stepscope::Run run;
  for (int step = 0; step < 100; ++step) {
    {
      const auto scope = run.phase("data");
      for (double& x : batch) x = normal(generator);
    }
    {
      const auto scope = run.phase("update");
      double gradient = 0;
      for (const double x : batch) gradient += 2 * (slope * x - 3 * x) * x / kBatchSize;
      slope -= 0.1 * gradient;
    }
    run.log("slope", slope);
    run.step({{"samples", kBatchSize}});
  }
  std::printf("slope %.3f, recorded in %s\n", slope, run.dir().c_str());
}
