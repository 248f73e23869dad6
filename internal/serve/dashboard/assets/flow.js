// The panels that are drawn from /v1/overview.
import { lines } from "./chart.js";
import { h, refresh } from "./dom.js";
import { ago, compact, count, instant, percent, plural, rate, seconds } from "./format.js";
import { graph } from "./graph.js";
import { backendNames } from "./health.js";
import { badge, bar, code, empty, figure, figures, Panel, quiet, table } from "./parts.js";

const levels = [["local", "Local", "good"], ["redis", "Redis", "blue"], ["stale", "Stale", "warn"], ["miss", "Index", "violet"], ["failed", "Failed", "bad"]];

const outcomeNames = [
  ["counted", "Counted", "good"], ["repeats", "Repeats", "blue"], ["ignored", "Ignored", "violet"], ["expired", "Too old", "warn"], ["dead_lettered", "Dead letters", "bad"],
];

const queries = (recall) => levels.reduce((sum, [name]) => sum + recall[name], 0);
const hitRatio = (recall) => (recall.local + recall.redis) / queries(recall);

function tiles({ status, stages, limiter, recall }) {
  const { backends: up, freshness } = status;
  const tile = (id, label, value, note) => h("div", { id, class: "panel" }, figure(label, value), quiet(note));
  return [
    tile("events", "Events a second", rate(stages.find((s) => s.name === "aggregate").rate), "over the last 30 s"),
    tile("counted", "Events counted", count(up.kafka ? status.events.counted : null), up.kafka ? `of ${count(status.events.read)} read` : "needs Kafka"),
    tile("searchable", "Searchable after", freshness.known ? seconds(freshness.searchable_seconds) : "not known", `target ${seconds(freshness.target_seconds)}`),
    tile("writes", "Index writes a second", rate(limiter?.written), limiter ? `limit ${compact(limiter.rate)}` : "no index worker reports"),
    tile("hits", "Cache hit ratio", percent(hitRatio(recall)), up.redis ? `of ${rate(queries(recall))} recalls/s` : "needs Redis"),
    tile("videos", "Videos", count(up.redis ? status.stats.videos : null), `in ${plural(status.stats.shards, "shard")}`),
  ];
}

function pipeline(panel, { status, stages, recall }) {
  panel.note(Object.entries(backendNames).map(([key, name]) => badge(status.backends[key] ? "good" : "bad", status.backends[key] ? name : `${name} is down`)));
  panel.show(graph(stages, {
    events: status.backends.kafka ? `${compact(status.events.received)} in all` : "",
    serve: queries(recall) > 0 ? `${percent(hitRatio(recall))} from cache` : "",
  }));
}

function lookBack({ covered_seconds: covered, within_seconds: within }) {
  return covered < within
    ? badge("warn", `repeats dropped within ${seconds(covered)}, of the ${seconds(within)} set`)
    : badge("good", `repeats dropped within ${seconds(within)}, as set`);
}

function eventsRead(panel, { status: { events, backends }, outcomes }) {
  panel.note(backends.kafka && events.read > 0 && (events.look_back ? lookBack(events.look_back) : "no recent event has an id, so repeats would count"));
  if (!backends.kafka) return panel.show(empty("Not available", "The account of events is kept in Kafka."));
  if (events.read === 0) return panel.show(empty("No event has been read", "What becomes of each one appears here."));
  panel.show(
    bar(...outcomeNames.map(([name, , tone]) => [tone, events[name] / events.read])),
    h("div", { class: "outcomes" }, outcomeNames.map(([name, label, tone]) => h("div", { "data-outcome": name },
      figure(label, count(events[name]), tone), quiet(`${percent(events[name] / events.read)} · ${rate(outcomes[name])}/s now`)))));
}

function writes(panel, { limiter, points }) {
  panel.note("videos a second");
  if (!limiter) return panel.show(empty("No index worker reports", "Its limiter's rate and reason appear here."));
  panel.show(
    figures(figure("Arrivals", rate(limiter.arrivals), "violet"), figure("Written", rate(limiter.written), "blue"), figure("Limit", compact(limiter.rate), "plain")),
    h("p", { class: "row quiet" }, "The limiter is", limiter.reasons.map((reason) => badge(reason.startsWith("backing off") ? "warn" : "plain", reason))),
    lines({ label: "Arrivals and index writes", width: panel.width, height: 116, time: instant }, points,
      [{ of: (p) => p.written, tone: "blue", area: true }, { of: (p) => p.arrivals, tone: "violet" }], { of: (p) => p.limit, tone: "plain" }));
}

function fresh(panel, { status: { freshness: f }, points }) {
  const [tone, word] = !f.known ? ["plain", "target"] : f.searchable_seconds > f.target_seconds ? ["warn", "over"] : ["good", "within"];
  const age = (s) => seconds(f.known ? s : null);
  panel.note(badge(tone, `${word} ${seconds(f.target_seconds)}`));
  panel.show(
    figures(figure("Counted", age(f.counted_seconds)), figure("In Redis", age(f.stored_seconds)), figure("Searchable", age(f.searchable_seconds), tone)),
    quiet("All input older than this has come that far."),
    lines({ label: "Freshness", width: panel.width, height: 116, time: instant, value: (s) => `${compact(s)} s` }, points,
      [{ of: (p) => p.freshness, tone, area: true }], { of: () => f.target_seconds, tone: "plain" }));
}

function cache(panel, { recall, status }) {
  const all = queries(recall);
  panel.note("last 30 s");
  if (!status.backends.redis) return panel.show(empty("Not available", "The processes' figures are kept in Redis."));
  if (all === 0) return panel.show(empty("No recall queries", "Calls of ", code("/v1/recall"), " and the feed appear here."));
  panel.show(bar(...levels.map(([name, , tone]) => [tone, recall[name] / all])), table(levels,
    ["Answered by", "", ([, label, tone]) => h("span", { class: `keyed ${tone}` }, label)],
    ["A second", "number", ([name]) => rate(recall[name])],
    ["Share", "number", ([name]) => percent(recall[name] / all)]));
}

function fleet(panel, { status: { processes, backends } }) {
  panel.note(backends.redis && plural(processes.length, "process", "processes"));
  if (!processes?.length) return panel.show(empty("No process is listed", "Processes list themselves in Redis."));
  const health = ({ problems, warnings }) =>
    problems ? badge("bad", plural(problems.length, "problem")) : warnings ? badge("warn", plural(warnings.length, "warning")) : badge("good", "ok");
  panel.show(table(processes,
    ["Host", "text", (p) => p.host], ["PID", "short", (p) => p.pid], ["Workers", "text", (p) => p.workers.join(", ")],
    ["Started", "number", (p) => ago(p.started)], ["Health", "number", health]));
}

// outdated returns an overview without the values that would mislead when old: states, rates and freshness.
const outdated = ({ status, stages, limiter, ...rest }) => ({
  ...rest,
  outcomes: {},
  status: { ...status, freshness: { ...status.freshness, known: false } },
  stages: stages.map(({ name, state }) => ({ name, state: state === "off" ? state : "unknown" })),
  limiter: limiter && { ...limiter, arrivals: null, written: null },
});

// flowPanels returns the panels' elements by name, and the function that draws them.
export function flowPanels() {
  const strip = h("div", { class: "tiles" });
  const panels = new Map([
    [pipeline, new Panel("pipeline", "Pipeline", "")],
    [eventsRead, new Panel("outcomes", "Events read", "")],
    [writes, new Panel("limiter", "Arrivals and index writes", "third")],
    [fresh, new Panel("freshness", "Freshness", "third")],
    [cache, new Panel("cache", "Recall cache", "third")],
    [fleet, new Panel("fleet", "Fleet", "")],
  ]);
  return {
    elements: { tiles: strip, ...Object.fromEntries([...panels.values()].map((p) => [p.element.id, p.element])) },
    // During an outage the panels keep the last values, since the top of the page already shows the error.
    draw(overview, outage) {
      if (!overview) return outage && panels.forEach((panel) => panel.fail({ message: "There are no figures yet." }));
      const shown = outage ? outdated(overview) : overview;
      refresh(strip, tiles(shown));
      panels.forEach((panel, draw) => draw(panel, shown));
    },
  };
}
