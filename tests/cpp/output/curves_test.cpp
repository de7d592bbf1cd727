#include "output/html/curves.hpp"

#include "support.hpp"

namespace stepscope::test {
namespace {

Recording attempt_with_losses(std::int64_t first_step, const std::vector<double>& losses) {
  std::vector<Step> steps;
  for (const double loss : losses) {
    Step& step = steps.emplace_back();
    step.step = first_step++;
    step.metrics = {{0, loss}};
  }
  Recording recording;
  recording.names = {"loss"};
  recording.steps = model::Steps::on_host_clock(std::move(steps));
  return recording;
}

// Without spaces.
std::string metric_curves_of(const std::vector<Recording>& attempts) {
  std::string text = text_from([&](Output& output) {
    JsonWriter json(output, 0);
    json.array([&] { html::write_metric_curves(json, 0, attempts); });
  });
  std::erase(text, ' ');
  return text;
}

}  // namespace

TEST(Curves, StepsThatAreDoneAgainReplaceTheEarlierOnes) {
  EXPECT_THAT(
      metric_curves_of({attempt_with_losses(0, {1, 1, 1, 1, 1}), attempt_with_losses(3, {2, 2}),
                        attempt_with_losses(2, {3, 3}), attempt_with_losses(3, {4})}),
      HasSubstr(R"("points":[[0,1],[1,1],[2,3],[3,4]])"));
}

TEST(Curves, ThinningKeepsTheExtremesAndTheLastPoint) {
  std::vector<double> losses(10'001, 5);
  losses[1234] = 9;
  losses[1235] = 1;
  const std::string curves = metric_curves_of({attempt_with_losses(0, losses)});
  EXPECT_THAT(curves, HasSubstr("[1234,9],[1235,1]"));
  EXPECT_THAT(curves, HasSubstr("[10000,5]]"));
  EXPECT_LT(std::ranges::count(curves, '['), 510);
}

}  // namespace stepscope::test
