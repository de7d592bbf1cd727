// Memory and metrics over time.
/* global data, el, section, note, swatch, makeChart, axis, chosen, onRank, themeColour, duration,
   bytes, amount, count */
/* exported memorySection, metricsSection */

const LINE_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];

// An axis that ends with its data gets a tick at each end, wherever that falls.
function dropUnroundTicks(scale) {
  if (scale.ticks.length < 5) return;
  const gap = scale.ticks[2].value - scale.ticks[1].value;
  const isRound = ({ value }) => Math.abs(value / gap - Math.round(value / gap)) < 1e-6;
  scale.ticks = scale.ticks.filter(isRound);
}

function lineChart(holder, label, curves, x, y) {
  const datasets = curves.map((curve, i) => ({
    label: curve.name,
    data: curve.points.map(([a, b]) => ({ x: a, y: b })),
    borderColor: () => (i === 0 ? themeColour("line") : LINE_COLOURS[i % LINE_COLOURS.length]),
    backgroundColor: LINE_COLOURS[i % LINE_COLOURS.length],
    borderWidth: 1.5,
    pointRadius: curve.points.length < 30 ? 2 : 0,
  }));
  const callbacks = {
    title: ([item]) => x.show(item.parsed.x),
    label: (item) => ` ${item.dataset.label} ${y.show(item.parsed.y)}`,
  };
  return makeChart(holder, label, {
    type: "line",
    data: { datasets },
    options: {
      parsing: false,
      interaction: { mode: "nearest", axis: "x", intersect: false },
      plugins: { tooltip: { callbacks } },
      scales: {
        x: axis(x.title, x.tick || x.show,
          { type: "linear", bounds: "data", ticks: x.ticks, afterBuildTicks: dropUnroundTicks }),
        y: axis("", y.show, y.more),
      },
    },
  });
}

function memorySection() {
  if (!data.ranks.some((rank) => rank.memory_curves.some(({ points }) => points.length > 2))) {
    return null;
  }
  const holder = el("div", { class: "chart" });
  const legend = el("ul", { class: "legend" });
  const made = section("memory", "Memory", holder, legend);
  let chart = null;
  made.draw = () => {
    const peakOf = (curve) => Math.max(...curve.points.map((point) => point[1]));
    const curves = [...chosen.rank.memory_curves].sort((a, b) => peakOf(b) - peakOf(a));
    const stepSize = 2 ** Math.ceil(Math.log2(Math.max(1, ...curves.map(peakOf)) / 5));
    if (chart) chart.destroy();
    chart = lineChart(holder, "Memory over time", curves,
      { title: "Time since recording began", show: (s) => (s > 0 ? duration(1e9 * s) : "0 s") },
      { show: bytes, more: { min: 0, ticks: { stepSize } } });
    legend.replaceChildren(...curves.map((curve, i) => el("li", {},
      swatch(i === 0 ? "var(--line)" : LINE_COLOURS[i % LINE_COLOURS.length]),
      el("b", {}, curve.name), ` up to ${bytes(peakOf(curve))}`)));
  };
  onRank(made.draw);
  return made;
}

function metricsSection() {
  const curves = data.ranks.flatMap((rank) => rank.metric_curves);
  if (curves.length === 0) return null;
  const holders = curves.map(() => el("div", { class: "chart small" }));
  const made = section("metrics", "Metrics",
    data.all_ranks.length > 1 && note(`As rank ${curves[0].rank} logged them.`),
    curves[0].of > curves.length && note(`The first ${curves.length} of ${count(curves[0].of)}, ` +
      "by name. `stepscope export -o steps.csv` has all."),
    el("div", { class: "grid" }, curves.map((curve, i) =>
      el("figure", {}, el("figcaption", {}, curve.name), holders[i]))));
  const x = { title: "Step", show: (step) => `Step ${step}`, tick: String, ticks: { precision: 0 } };
  made.draw = () => curves.forEach((curve, i) => lineChart(holders[i], curve.name, [curve], x,
    { show: /^memory\/.*bytes$/.test(curve.name) ? bytes : amount }));
  return made;
}
