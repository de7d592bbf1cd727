// All ranks side by side: a heat map of their own work, and a table.
/* global data, el, section, note, table, themeColour, onTheme, median, chooseRank, goTo, duration,
   percent, count */
/* exported ranksSection */

const MEASURES = {
  own: "Each rank's own work in a step: its time without the waits for other ranks.",
  "before backward": "Each rank's time in a step outside `backward`, where waits may hide.",
  traced: "Each rank's own work in a step: its time while none of its collectives was under way.",
};

// From pale to dark in both themes' sense, so that it reads without colour too.
function heatColour(share) {
  const stops = document.documentElement.dataset.theme === "dark" ?
    [[38, 44, 54], [150, 62, 40], [255, 200, 90]] : [[232, 237, 243], [245, 160, 70], [140, 25, 20]];
  const at = 2 * Math.max(0, Math.min(share, 1));
  const [from, to] = at < 1 ? stops : stops.slice(1);
  const part = at < 1 ? at : at - 1;
  return `rgb(${from.map((value, i) => Math.round(value + part * (to[i] - value))).join()})`;
}

class HeatMap {
  constructor(heat) {
    Object.assign(this, heat);
    this.columns = this.rows[0].length;
    const known = (values) => values.filter((value) => value !== null);
    this.typical = this.rows[0].map((_, x) => median(known(this.rows.map((row) => row[x]))));
    const usual = median(known(this.typical.map((value) => (value === undefined ? null : value))));
    this.excess = this.rows.map((row) =>
      row.map((value, x) => (value === null ? null : value - this.typical[x])));
    // Wide enough that noise stays pale, and not so wide that one spike pales a lasting straggler.
    const lasting = Math.max(...this.excess.map((row) => median(known(row)) || 0));
    this.scale = Math.max(1, Math.min(Math.max(1.25 * lasting, usual / 2), 8 * usual));
    this.canvas = el("canvas", {
      id: "heat", role: "img", "aria-label": "Heat map of ranks by steps. The table has its figures.",
      pointermove: (event) => this.point(event), pointerdown: (event) => this.point(event),
    });
    this.reading = el("p", { class: "note", id: "heat-reading" }, "Point at a cell for its figures.");
    this.key = el("span", { class: "ramp" });
  }

  stepsOf(x) {
    const first = this.first_step + x * this.width;
    return this.width === 1 ? `step ${first}` : `steps ${first} to ${first + this.width - 1}`;
  }

  // Where ranks outnumber the lines, a line shows the one of its ranks that is most above.
  worstIn(line, x) {
    let worst = line * this.perLine;
    for (let y = worst; y < Math.min((line + 1) * this.perLine, this.rows.length); y++) {
      if (this.excess[worst][x] === null || this.excess[y][x] > this.excess[worst][x]) worst = y;
    }
    return worst;
  }

  draw() {
    this.perLine = Math.ceil(this.rows.length / 128);
    const lines = Math.ceil(this.rows.length / this.perLine);
    const high = Math.max(3, Math.min(30, Math.floor(384 / lines)));
    const area = { left: 72, width: this.canvas.parentNode.clientWidth - 72, height: lines * high };
    Object.assign(this, { area, high, lines });
    Object.assign(this.canvas.style, { width: "100%", height: `${area.height + 24}px` });
    this.canvas.width = (area.left + area.width) * devicePixelRatio;
    this.canvas.height = (area.height + 24) * devicePixelRatio;
    const ctx = this.canvas.getContext("2d");
    ctx.scale(devicePixelRatio, devicePixelRatio);
    const edge = (x) => area.left + Math.round((x * area.width) / this.columns);
    const colours = Array.from({ length: 33 }, (_, i) => heatColour(i / 32));
    for (let line = 0; line < lines; line++) {
      for (let x = 0; x < this.columns; x++) {
        const excess = this.excess[this.worstIn(line, x)][x];
        if (excess === null) continue;
        ctx.fillStyle = colours[Math.round(32 * Math.max(0, Math.min(excess / this.scale, 1)))];
        ctx.fillRect(edge(x), line * high, Math.max(edge(x + 1) - edge(x), 1), high - (high > 8 ? 2 : 0));
      }
    }
    this.drawLabels(ctx, edge);
    this.key.style.background = `linear-gradient(to right, ${[0, 0.5, 1].map(heatColour).join()})`;
  }

  // Stragglers get theirs first.
  drawLabels(ctx, edge) {
    const late = data.findings.filter(({ kind }) => kind === "straggler").flatMap(({ ranks }) => ranks);
    const order = data.all_ranks.map(({ rank }, y) => ({ rank, y, isLate: late.includes(rank) }));
    const taken = [];
    const font = getComputedStyle(document.body).fontFamily;
    Object.assign(ctx, { textAlign: "right", textBaseline: "middle" });
    for (const { rank, y, isLate } of order.sort((a, b) => b.isLate - a.isLate || a.y - b.y)) {
      const middle = Math.max((Math.floor(y / this.perLine) + 0.5) * this.high, 6);
      if (taken.some((other) => Math.abs(other - middle) < (this.high > 13 ? 13 : 40))) continue;
      taken.push(middle);
      ctx.font = `${isLate ? "bold " : ""}12px ${font}`;
      ctx.fillStyle = themeColour(isLate ? "bad" : "muted");
      ctx.fillText(`rank ${rank}`, this.area.left - 8, middle);
    }
    Object.assign(ctx, { textAlign: "left", font: `12px ${font}`, fillStyle: themeColour("muted") });
    const apart = Math.ceil(this.columns / Math.max(Math.floor(this.area.width / 110), 1));
    for (let x = 0; x < this.columns && (x === 0 || edge(x) < edge(this.columns) - 70); x += apart) {
      ctx.fillText(`step ${this.first_step + x * this.width}`, edge(x), this.area.height + 14);
    }
  }

  point(event) {
    const x = Math.floor(((event.offsetX - this.area.left) / this.area.width) * this.columns);
    const line = Math.floor(event.offsetY / this.high);
    if (x < 0 || x >= this.columns || line < 0 || line >= this.lines) return;
    const y = this.worstIn(line, x);
    const { rank, host } = data.all_ranks[y];
    const own = this.rows[y][x];
    this.reading.textContent = `Rank ${rank}${host ? ` on ${host}` : ""}, ${this.stepsOf(x)}: ` +
      (own === null ? "no step" :
        `${duration(1e3 * own)}; the typical rank has ${duration(1e3 * this.typical[x])}`);
  }
}

function ranksSection() {
  if (data.all_ranks.length < 2) return null;
  const heat = data.heat && new HeatMap(data.heat);
  const rows = data.all_ranks.map((rank, y) => {
    const own = heat ? heat.rows[y].filter((value) => value !== null) : [];
    return { ...rank, own_ns: own.length > 0 ? 1e3 * median(own) : null };
  });
  const isDrawn = (number) => data.ranks.some(({ rank }) => rank === number);
  const column = (title, key, more) => rows.some((row) => row[key] !== null && row[key] !== 0) &&
    { title, value: (row) => row[key], ...more };
  const columns = [
    { title: "Rank", value: (row) => row.rank, rising: true, show: (rank) =>
      (isDrawn(rank) ? goTo("summary", String(rank), () => chooseRank(rank)) : String(rank)) },
    column("Host", "host", { text: true }), column("State", "state", { text: true }),
    column("Steps", "steps", { show: count }), column("Median step", "median_ns", { show: duration }),
    column("Own work", "own_ns", { show: duration, bar: true }),
    column("Waits for ranks", "wait", { show: percent }), column("Data", "data", { show: percent }),
  ].filter((each) => each);
  const byOwnWork = columns.findIndex(({ title }) => title === "Own work");
  const made = section("ranks", "Ranks",
    heat && [
      note(`${MEASURES[heat.measure]} A stronger colour is further above the typical rank.`),
      el("div", {}, heat.canvas),
      el("p", { class: "note key" }, "typical", heat.key, `+${duration(1e3 * heat.scale)} or more`),
      heat.reading,
    ],
    table("ranks", columns, rows, rows.length > 8 ? Math.max(byOwnWork, 0) : 0, 8));
  if (heat) {
    made.draw = () => heat.draw();
    onTheme(made.draw);
    addEventListener("resize", made.draw);
  }
  return made;
}
