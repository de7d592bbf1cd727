// One step: its phases, and for an incident its evidence and its stack.
/* global el, note, prose, shareBar, phaseColour, duration, percent, count, data */
/* exported stepDetail, stackList, causeOf, isContended */

function isContended(incident) {
  return incident.cause === "cpu_contention";
}

function causeOf(incident) {
  if (isContended(incident)) return "waiting for a core";
  if (incident.peer !== null) return `waiting for rank ${incident.peer}`;
  return incident.waited ? `waiting, in ${incident.phase}` : incident.phase;
}

// The user's own frames stand out from those of libraries.
function stackList(lines) {
  return el("pre", { class: "stack", tabindex: 0 },
    lines.map(([own, text]) => el(own ? "b" : "span", {}, `${text}\n`)));
}

function eventLine(incident) {
  const events = incident.evidence.events;
  const start = Math.min(0, ...events.map((event) => event.start_ns));
  const end = Math.max(...events.map((event) => event.start_ns + event.duration_ns));
  const place = (from, ns) => ({
    left: `${(100 * (from - start)) / (end - start)}%`, width: `${(100 * ns) / (end - start)}%`,
  });
  const open = [];
  let deepest = 0;
  const spans = events.map((event) => {
    while (open.length > 0 && open[open.length - 1] <= event.start_ns) open.pop();
    const top = `${22 * open.length}px`;
    deepest = Math.max(deepest, open.push(event.start_ns + event.duration_ns));
    const label = `${event.phase} ${duration(event.duration_ns)}`;
    const style = { ...place(event.start_ns, event.duration_ns), top };
    return el("span", { title: label, style: { ...style, background: phaseColour(event.phase) } },
      event.duration_ns > (end - start) / 6 && el("i", {}, label));
  });
  const style = { height: `${22 * deepest}px` };
  return [
    el("h4", {}, `Timeline of this step and its neighbours, ${duration(end - start)} in all`),
    el("div", { class: "events", style }, spans),
  ];
}

function usageList(evidence) {
  const rows = [
    ["On the CPU", `${duration(evidence.cpu_ns)} of ${duration(evidence.wall_ns)} ` +
      `(${percent(evidence.cpu_ns / evidence.wall_ns)})`],
    ["Page faults",
      `${count(evidence.minor_faults)} in memory, ${count(evidence.major_faults)} from disk`],
    ["Context switches", `${count(evidence.voluntary_switches)} to wait, ` +
      `${count(evidence.involuntary_switches)} forced`],
  ];
  return el("dl", { class: "facts" },
    rows.map(([name, text]) => [el("dt", {}, name), el("dd", {}, text)]));
}

function evidenceOf(group) {
  const { incident } = group;
  const evidence = incident.evidence;
  const whose = data.all_ranks.length > 1 ? ` on rank ${incident.rank}` : "";
  const peer = incident.peer === null ? "" : `, ${causeOf(incident)}`;
  const others = group.others && ` ${group.others.replace("r", "R")} ` +
    `${group.others_waited ? "waited for it" : "had the same"}.`;
  return [
    el("p", { class: "cause" }, prose(`Incident${whose}: ${group.excess}${peer}.${others}`)),
    !evidence && group.stack.length === 0 && note("No evidence of it is on this page."),
    evidence && evidence.wall_ns > 0 && usageList(evidence),
    evidence && evidence.events.length > 0 && eventLine(incident),
    group.stack.length > 0 &&
      [el("h4", {}, "Stack while it overran, innermost last"), stackList(group.stack)],
  ];
}

// Either may be null: the step's point in `series`, and its incident.
function stepDetail(series, point, group) {
  const [step, ns] =
    point ? [point.step, point.ns] : [group.incident.step, group.incident.duration_ns];
  const parts = point && series.phases.map((name, i) =>
    ({ name, ns: point.phases[i], colour: phaseColour(name) }));
  return el("div", {},
    el("h3", { "data-step": step, "data-ns": ns }, `Step ${step}: ${duration(ns)}`),
    parts && shareBar(parts),
    group && evidenceOf(group));
}
