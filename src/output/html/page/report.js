// The report's page: the verdict and the findings, then the sections that have data.
/* global data, el, prose, section, chooser, goTo, factList, showPage, chosen, chooseRank, onRank,
   stackList, percent, stepsSection, incidentsSection, ranksSection, memorySection, metricsSection,
   deviceSection, operatorsSection, kernelsSection, timelineSection */

// Each kind's title, and the sections that show it, the best first.
const FINDINGS = new Map(Object.entries({
  input_bound: ["Waiting for input", "steps", "device"],
  straggler: ["A rank is late", "ranks"],
  gc_pauses: ["Garbage collection", "steps"],
  recompiles: ["Recompiling", "steps"],
  checkpoint_stalls: ["Checkpoints", "steps"],
  memory_growth: ["Memory grows", "memory"],
  slowdown: ["Steps have slowed", "steps"],
  device_idle: ["The device idles", "device"],
  exposed_communication: ["Exposed communication", "device"],
  launch_bound: ["Launches cannot keep up", "device"],
  sync_stalls: ["Synchronisation", "device"],
}));

// The end of a job matters more than what slowed it.
const ENDINGS = {
  killed: "The job was killed.", failed: "The job failed.", unreachable: "The job is out of reach.",
};
const leadsWithFinding = data.findings.some(({ message }) => message === data.verdict);
const headline = (leadsWithFinding && ENDINGS[data.state]) || data.verdict;

function findingCard(finding) {
  const [title, ...places] = FINDINGS.get(finding.kind) || [finding.kind];
  const more = el("p", {});
  document.addEventListener("shown", () => {
    const place = [...places, "steps", "operators"].find((id) => document.getElementById(id));
    const name = place && document.getElementById(`${place}-title`).textContent;
    if (place) more.append(goTo(place, `See it in ${name} ↓`, () => chooseRank(finding.worst_rank)));
  });
  const cost = finding.cost_fraction;
  return el("article", { class: "finding", "data-kind": finding.kind, "data-cost": cost },
    el("div", { class: "cost" }, cost > 0 ?
      [el("b", {}, percent(cost)), "of step time"] : [el("b", {}, "!"), "no time lost yet"]),
    el("div", {}, el("h3", {}, title),
      finding.message !== headline && el("p", {}, prose(finding.message)),
      el("p", { class: "advice" }, prose(finding.advice)), more));
}

function endingCard() {
  if ([null, "running", "finished"].includes(data.state)) return null;
  const { stall } = data.ranks[0];
  const sentence = data.all_ranks.length > 1 ? data.diagnosis.replace("r", "R") : `It ${data.diagnosis}`;
  return el("article", { class: "finding ending" },
    el("div", { class: "cost" }, el("b", {}, "✕"), data.state),
    el("div", {}, el("h3", {}, data.state === "hung" ? "Where it hangs" : "How it ended"),
      el("p", { id: "diagnosis" }, `${sentence}.`), stall.length > 0 && stackList(stall)));
}

function verdictSection() {
  const tone = data.lines[0].tone;
  const advice = [data.remedy, ...data.hints].filter((text) => text);
  const slow = data.findings.length === 0 && data.incidents.length > 0 && tone === "bad";
  return el("section", { id: "verdict" },
    el("h1", { class: tone }, prose(headline)), endingCard(), data.findings.map(findingCard),
    slow && el("p", {}, goTo("incidents", "See the slow steps and their evidence ↓")),
    advice.map((text) => el("p", { class: "advice" }, prose(text))));
}

function summarySection() {
  const ranks = [...data.ranks].sort((a, b) => a.rank - b.rank);
  const control = chooser("The charts below show", ranks.map(({ rank }) => `rank ${rank}`),
    (i) => chooseRank(ranks[i].rank));
  const follow = () => (control.lastChild.selectedIndex = ranks.indexOf(chosen.rank));
  if (control) {
    follow();
    onRank(follow);
  }
  return section("summary", "Summary", factList(["Incidents", "Device"]),
    control && el("div", { class: "controls" }, control));
}

// What a straggler or a hang is about comes first.
const aboutRanks = data.suspects.length > 0 || data.findings.some(({ kind }) => kind === "straggler");
const courseSections = [stepsSection, incidentsSection];
showPage(data.path, [
  verdictSection, summarySection,
  ...(aboutRanks ? [ranksSection, ...courseSections] : [...courseSections, ranksSection]),
  deviceSection, operatorsSection, kernelsSection, memorySection, metricsSection, timelineSection,
]);
