// Writes a made-up Kineto trace of a given size, for trace_speed and for tests at scale.
#include <CLI/CLI.hpp>
#include <iostream>

#include "trace_generator.hpp"

int main(int argc, char** argv) try {
  CLI::App app("Writes a made-up Kineto trace");
  std::string path;
  double megabytes = 500;
  stepscope::TracePlan plan;
  app.add_option("file", path, "Compressed if it ends in .gz")->required();
  app.add_option("--megabytes", megabytes)->check(CLI::PositiveNumber);
  app.add_option("--steps", plan.steps)->check(CLI::PositiveNumber);
  app.add_option("--rank", plan.rank);
  app.add_option("--world-size", plan.world_size);
  app.add_flag("--dense", plan.dense, "Operators only, without arguments or spaces");
  CLI11_PARSE(app, argc, argv);
  plan.bytes = static_cast<std::uint64_t>(megabytes * 1e6);
  stepscope::generate_trace(path, plan);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
