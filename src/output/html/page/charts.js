// What the charts share: Chart.js's settings, and the rank that the page is looking at.
/* global Chart, el, themeColour, onTheme, data */
/* exported makeChart, axis, median, chosen, chooseRank, onRank, roundLimit */

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.plugins.legend.display = false;

function axis(title, callback, more = {}) {
  return {
    title: { display: title !== "", text: title, color: () => themeColour("muted") },
    grid: { color: () => themeColour("grid"), drawBorder: false, tickLength: 4 },
    ...more,
    ticks: { callback, color: () => themeColour("muted"), maxRotation: 0, maxTicksLimit: 7,
      autoSkipPadding: 24, ...more.ticks },
  };
}

// `holder` is in the page.
function makeChart(holder, label, config) {
  const canvas = el("canvas", { role: "img", "aria-label": label });
  holder.replaceChildren(canvas);
  const chart = new Chart(canvas, config);
  onTheme(() => chart.canvas && chart.update());
  return chart;
}

function median(numbers) {
  return [...numbers].sort((a, b) => a - b)[Math.floor((numbers.length - 1) / 2)];
}

// The next round number up, for the end of an axis.
function roundLimit(number) {
  const unit = 10 ** Math.floor(Math.log10(number));
  return unit * [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((each) => each * unit >= number);
}

// The page has all figures of a few ranks only.
const chosen = { rank: data.ranks[0] };

function chooseRank(number) {
  const rank = data.ranks.find((each) => each.rank === number);
  if (!rank || rank === chosen.rank) return;
  chosen.rank = rank;
  document.dispatchEvent(new Event("rank"));
}

function onRank(redraw) {
  document.addEventListener("rank", redraw);
}
