// Step time over the whole run, stacked by phase. Every bar is a step that was recorded.
/* global data, el, button, section, note, chooser, swatch, phaseColour, themeColour, shareBar,
   table, makeChart, axis, median, roundLimit, chosen, chooseRank, onRank, stepDetail, causeOf, goTo,
   isContended, duration, count, counted */
/* exported stepsSection, incidentsSection */

const FEWEST_STEPS = 6;

// Windows are worth marking only among steps that were not profiled.
function marksWindows() {
  return chosen.rank.windows.some(({ engine }) => engine !== null);
}

function pointsOf(series) {
  return series.attempts.flatMap(({ attempt, points }) =>
    points.map(([place, step, typical, ...phases]) =>
      ({ attempt, place, step, typical, phases, ns: phases.reduce((a, b) => a + b, 0) })));
}

class StepChart {
  constructor() {
    this.holder = el("div", {
      class: "chart tall", id: "step-chart", tabindex: 0, role: "application",
      "aria-label": "Step times. Arrow keys choose a step, plus and minus zoom, 0 shows all.",
      keydown: (event) => this.press(event),
      pointerdown: (event) => this.drag(event),
    });
    this.brush = el("div", { class: "brush", hidden: "" });
    this.range = el("span", { class: "note", id: "step-range", role: "status" });
    this.legend = el("ul", { class: "legend" });
    this.detail = el("div", { class: "detail", id: "step-detail", "aria-live": "polite" });
    this.clocks = el("span", {});
    this.fullHeight = false;
  }

  load(index = 0) {
    this.series = chosen.rank.series[index];
    this.holder.hidden = !this.series;
    if (!this.series) return;
    this.points = pointsOf(this.series);
    this.whole = [this.points[0].place, this.points[this.points.length - 1].place + 1];
    this.incidents = new Map(data.incidents.map((group) =>
      [`${group.incident.attempt} ${group.incident.step}`, group]).reverse());
    if (index === 0) {
      const clocks = chosen.rank.series.map((each) => each.clock);
      this.clocks.replaceChildren(chooser("Time on the", clocks, (i) => this.load(i)) || "");
    }
    if (this.chart) this.chart.destroy();
    this.bars = this.view = null;
    this.chart = makeChart(this.holder, "Time of each step, by phase", this.config());
    this.holder.append(this.brush);
    this.select(null);
    this.show(...this.whole);
  }

  config() {
    const tooltip = {
      filter: (item) => item.raw > 0,
      itemSort: (a, b) => b.datasetIndex - a.datasetIndex,
      callbacks: {
        title: ([item]) => item &&
          `Step ${item.label}: ${duration(this.bars[item.dataIndex].shown.ns)}`,
        label: (item) =>
          ` ${item.dataset.label} ${duration(this.bars[item.dataIndex].shown.phases[item.datasetIndex])}`,
      },
    };
    const tick = (ns) => (ns === 0 ? "0" : duration(ns));
    return {
      type: "bar",
      data: { datasets: this.series.phases.map((label) =>
        ({ label, data: [], backgroundColor: phaseColour(label), categoryPercentage: 1 })) },
      options: {
        layout: { padding: { top: 30, right: 8 } },
        interaction: { mode: "index", intersect: false },
        onResize: () => requestAnimationFrame(() => this.view && this.show(...this.view)),
        plugins: { tooltip },
        scales: {
          x: axis("Step", (_, i) => String(this.bars[i].first.step),
            { stacked: true, grid: { display: false } }),
          y: axis("", tick, { stacked: true, min: 0 }),
        },
      },
      plugins: [{ id: "marks", beforeDatasetsDraw: () => this.drawWindows(),
        afterDatasetsDraw: () => this.drawMarks() }],
    };
  }

  incidentAt(point) {
    return this.incidents.get(`${point.attempt} ${point.step}`) || null;
  }

  // With more steps than there is room for, a bar stands for several: it is their slowest if that
  // stands out, and else a typical one.
  makeBars(from, to) {
    const room = Math.max(Math.floor(this.holder.clientWidth / 4), 40);
    const width = Math.ceil((to - from) / room / this.series.stride) * this.series.stride;
    const each = to - from <= room * this.series.stride / 4 ? 1 : width;
    const groups = new Map();
    for (const point of this.points) {
      if (point.place < from || point.place >= to) continue;
      const key = `${point.attempt} ${Math.floor(point.place / each)}`;
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(point);
    }
    const bars = [...groups.values()].map((points) => {
      const [first] = points;
      points.sort((a, b) => a.ns - b.ns);
      const typical = points.some((point) => point.typical) ?
        points.filter((point) => point.typical) : points;
      const slowest = points[points.length - 1];
      return { points, first, slowest, shown: typical[Math.floor((typical.length - 1) / 2)] };
    });
    const usualPeak = median(bars.map((bar) => bar.slowest.ns));
    for (const bar of bars) {
      bar.marked = bar.points.filter((point) => this.incidentAt(point)).pop();
      if (bar.marked || bar.slowest.ns >= 2 * usualPeak) bar.shown = bar.slowest;
    }
    this.each = each;
    return bars;
  }

  show(start, end) {
    const span = Math.min(Math.max(end - start, FEWEST_STEPS * this.series.stride),
      this.whole[1] - this.whole[0]);
    const middle = Math.round((start + end - span) / 2);
    const from = Math.max(this.whole[0], Math.min(middle, this.whole[1] - span));
    this.view = [from, from + span];
    this.bars = this.makeBars(...this.view);
    const heights = this.bars.map((bar) => bar.shown.ns).sort((a, b) => a - b);
    const tallest = Math.max(1, ...this.bars.map((bar) => bar.slowest.ns));
    const usual = heights[Math.floor(0.85 * (heights.length - 1))] || 1;
    const limit = this.fullHeight || tallest < 3 * usual ? tallest : 2 * usual;
    this.chart.options.scales.y.max = this.limit = roundLimit(limit);
    this.chart.options.scales.x.ticks.maxTicksLimit = Math.floor(this.holder.clientWidth / 90);
    this.chart.data.labels = this.bars.map((bar) => String(bar.shown.step));
    this.chart.data.datasets.forEach((dataset, i) => {
      // A bar that is too tall shrinks as a whole: cutting off its top could hide its cause.
      dataset.data = this.bars.map(({ shown }) => shown.phases[i] * Math.min(1, this.limit / shown.ns));
      dataset.barPercentage = this.bars.length > 130 ? 1 : 0.86;
      dataset.maxBarThickness = 90;
    });
    this.chart.update();
    this.describe();
  }

  describe() {
    const steps = this.points.filter(({ place }) => place >= this.view[0] && place < this.view[1]);
    const thinned = this.each > 1 ? `; a bar stands for ${counted(this.each, "step")}` :
      this.series.stride > 1 ? `; of each ${count(this.series.stride)}, the median and the slowest` : "";
    this.range.textContent = steps.length === 0 ? "" :
      `Steps ${steps[0].step} to ${steps[steps.length - 1].step}${thinned}`;
    const mark = (kind, label) => el("li", {}, el("span", { class: `swatch ${kind}` }), label);
    this.legend.replaceChildren(...[
      ...this.series.phases.map((name) => el("li", {}, swatch(phaseColour(name)), name)),
      this.each > 1 && mark("peak", "slowest step of a bar"),
      this.bars.some((bar) => bar.marked) && mark("incident", "incident"),
      marksWindows() && mark("window", "window"),
    ].filter((item) => item));
  }

  edges(i) {
    const { left, width } = this.chart.chartArea;
    return [left + (i * width) / this.bars.length, left + ((i + 1) * width) / this.bars.length];
  }

  drawWindows() {
    if (!this.bars) return;
    const { ctx, chartArea: area } = this.chart;
    const inWindow = (point) => chosen.rank.windows.some((each) =>
      each.attempt === point.attempt && each.first_step <= point.step && point.step <= each.last_step);
    this.bars.forEach((bar, i) => {
      const [left, right] = this.edges(i);
      const isChosen = bar.points.includes(this.selected);
      if (!isChosen && (!marksWindows() || !bar.points.some(inWindow))) return;
      ctx.fillStyle = themeColour(isChosen ? "chosen" : "window");
      ctx.fillRect(left, area.top - 6, right - left, area.height + 6);
    });
  }

  drawMarks() {
    if (!this.bars) return;
    const { ctx, chartArea: area, scales } = this.chart;
    const labels = [];
    const label = (text, x, colour) => {
      const half = ctx.measureText(text).width / 2 + 4;
      const centre = Math.min(Math.max(x, half), this.chart.width - half);
      if (labels.some(([at, size]) => Math.abs(at - centre) < size + half)) return;
      labels.push([centre, half]);
      ctx.fillStyle = themeColour(colour);
      ctx.fillText(text, centre, 12);
    };
    const rule = (x, text, colour) => {
      ctx.fillStyle = themeColour(colour);
      for (let y = area.top - 12; y < area.bottom; y += 7) ctx.fillRect(x - 1, y, 2, 4);
      label(text, x, colour);
    };
    ctx.save();
    ctx.textAlign = "center";
    const { state } = chosen.rank;
    if (state && !["finished", "running"].includes(state) && this.view[1] === this.whole[1]) {
      rule(area.right, state, "bad");
    }
    this.bars.forEach((bar, i) => {
      const [left, right] = this.edges(i);
      if (i > 0 && bar.shown.attempt !== this.bars[i - 1].shown.attempt) rule(left, "restart", "text");
      if (this.each === 1 || bar.slowest === bar.shown) return;
      ctx.fillStyle = themeColour("muted");
      ctx.fillRect(left, scales.y.getPixelForValue(Math.min(bar.slowest.ns, this.limit)), right - left, 1);
    });
    const tall = this.bars.map((bar, i) => ({ bar, x: (this.edges(i)[0] + this.edges(i)[1]) / 2 }))
      .filter(({ bar }) => bar.marked || bar.slowest.ns > this.limit)
      .sort((a, b) => b.bar.slowest.ns - a.bar.slowest.ns);
    for (const { bar, x } of tall) {
      label(`${bar.slowest.ns > this.limit ? "↑ " : ""}${duration(bar.slowest.ns)}`, x,
        bar.marked ? "bad" : "muted");
      if (!bar.marked) continue;
      ctx.fillStyle = themeColour("bad");
      ctx.fill(new Path2D(`M${x - 5} ${area.top - 12}h10l-5 9z`));
    }
    ctx.restore();
  }

  select(point, group = point && this.incidentAt(point)) {
    this.selected = point;
    this.detail.replaceChildren(point || group ? stepDetail(this.series, point, group) :
      note("Click a step for its phases and evidence. Drag across the chart to zoom."));
    if (this.bars) this.chart.draw();
  }

  zoom(factor) {
    const [from, to] = this.view;
    const { place } = this.selected || {};
    const middle = place >= from && place < to ? place + 0.5 : (from + to) / 2;
    const half = Math.ceil(((to - from) * factor) / 2);
    this.show(middle - half, middle + half);
  }

  open(group) {
    const { rank, attempt, step } = group.incident;
    chooseRank(rank);
    const point = chosen.rank.rank === rank && this.series &&
      this.points.find((each) => each.attempt === attempt && each.step === step);
    if (point) this.show(point.place - 30 * this.series.stride, point.place + 30 * this.series.stride);
    this.select(point || null, group);
  }

  barAt(event) {
    const { left, width } = this.chart.chartArea;
    const x = event.clientX - this.holder.getBoundingClientRect().left;
    const index = Math.floor(((x - left) / width) * this.bars.length);
    return Math.max(0, Math.min(index, this.bars.length - 1));
  }

  drag(down) {
    if (down.button !== 0 || this.bars.length === 0) return;
    const ends = (event) => [this.barAt(down), this.barAt(event)].sort((a, b) => a - b);
    const moved = (event) => Math.abs(event.clientX - down.clientX) > 6;
    this.holder.onpointermove = (event) => {
      const [first, last] = ends(event);
      this.brush.hidden = !moved(event);
      this.brush.style.left = `${this.edges(first)[0]}px`;
      this.brush.style.width = `${this.edges(last)[1] - this.edges(first)[0]}px`;
    };
    this.holder.onlostpointercapture = () => {
      this.brush.hidden = true;
      this.holder.onpointermove = this.holder.onpointerup = null;
    };
    this.holder.onpointerup = (event) => {
      const [first, last] = ends(event);
      const places = [first, last].flatMap((i) => this.bars[i].points.map(({ place }) => place));
      if (moved(event)) this.show(Math.min(...places), Math.max(...places) + 1);
      else this.select(this.bars[this.barAt(down)].shown);
    };
    this.holder.setPointerCapture(down.pointerId);
  }

  move(by) {
    const find = () => this.bars.findIndex((bar) => bar.points.includes(this.selected));
    if (find() >= 0 && !this.bars[find() + by]) {
      const shift = by * Math.floor((this.view[1] - this.view[0]) / 2);
      this.show(this.view[0] + shift, this.view[1] + shift);
    }
    const next = find() < 0 ? this.bars[0] : this.bars[find() + by];
    if (next) this.select(next.shown);
  }

  press(event) {
    const action = new Map(Object.entries({
      ArrowLeft: () => this.move(-1), ArrowRight: () => this.move(1),
      "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2),
      0: () => this.show(...this.whole),
    })).get(event.key);
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}

const stepChart = new StepChart();

function meanStep() {
  const summary = chosen.rank.steady.step_count > 0 ? chosen.rank.steady : chosen.rank;
  const total = (phases) => Object.values(phases).reduce((sum, ns) => sum + ns, 0);
  const bar = (phases, steps = Math.max(summary.step_count, 1)) =>
    shareBar(Object.entries(phases).map(([name, ns]) =>
      ({ name, ns: Math.round(ns / steps), colour: phaseColour(name) })));
  const what = summary.step_count > 0 ? "The mean step" : "The whole trace";
  const onDevice = summary.step_time.clock === "device";
  return [
    onDevice && [el("h3", {}, `${what}, on the device`),
      bar(summary.device_phases, total(summary.device_phases) / summary.step_time.mean_ns)],
    el("h3", {}, onDevice ? `${what}, on the host` : what), bar(summary.phases),
  ];
}

function stepsSection() {
  const hasSteps = data.ranks.some((rank) => rank.series.length > 0);
  if (!hasSteps && Object.keys(chosen.rank.phases).length < 2) return null;
  const mean = el("div", { id: "mean-step" });
  const height = el("input", { type: "checkbox", change: () => {
    stepChart.fullHeight = height.checked;
    stepChart.show(...stepChart.view);
  } });
  // A few steps say no more as a chart than as their mean.
  const drawsChart = hasSteps && data.ranks.some((rank) => rank.step_count > 1);
  const made = section("steps", "Steps", mean, drawsChart && [
    el("h3", {}, "Each step"),
    el("div", { class: "controls" },
      button("Zoom in", () => stepChart.zoom(0.5)), button("Zoom out", () => stepChart.zoom(2)),
      button("Whole run", () => stepChart.show(...stepChart.whole)),
      el("label", {}, height, " Full height"), stepChart.clocks, stepChart.range),
    stepChart.holder, stepChart.legend, stepChart.detail,
  ]);
  made.draw = () => {
    mean.replaceChildren(el("div", {}, meanStep()));
    if (drawsChart) stepChart.load();
  };
  onRank(made.draw);
  return made;
}

function incidentsSection() {
  if (data.incidents.length === 0) return null;
  const of = (key) => (group) => group.incident[key];
  const columns = [
    { title: "Step", value: of("step"), rising: true,
      show: (step, group) => goTo("step-chart", String(step), () => stepChart.open(group)) },
    { title: "Took", value: of("duration_ns"), show: duration },
    { title: "Excess", value: of("excess_ns"), show: duration, bar: true },
    { title: "Cause", value: (group) => causeOf(group.incident), text: true,
      show: (cause, group) =>
        [isContended(group.incident) ? null : swatch(phaseColour(group.incident.phase)), cause] },
    data.all_ranks.length > 1 && { title: "Rank", value: of("rank"), rising: true },
    data.incidents.some((group) => group.summary) &&
      { title: "Evidence", value: (group) => group.summary || null, text: true },
  ].filter((column) => column);
  const cut = data.incident_count > data.incidents.length ?
    ` These are the costliest ${count(data.incidents.length)} of ${count(data.incident_count)}.` : "";
  return section("incidents", "Incidents",
    note(`Steps that took twice as long as their neighbours, and 50 ms longer.${cut}`),
    table("incidents", columns, data.incidents, 2, 8));
}
