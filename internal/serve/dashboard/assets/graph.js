// Draws the pipeline: a box for each stage, and between them the stores that join them.
import { h, svg } from "./dom.js";
import { compact, plural, rate, seconds } from "./format.js";
import { badge, table } from "./parts.js";

const width = 180, height = 72, across = 252, down = 84;

const layout = {
  content: { column: 0, row: 0, unit: "messages", off: "needs content.topic", does: "Writes the content topic to MySQL" },
  capture: { column: 1, row: 0, unit: "changes", off: "needs mysql.dsn", does: "Follows MySQL's binlog" },
  changes: { column: 1, row: 0, unit: "records", does: "Reads Debezium's or Canal's change records" },
  events: { column: 0, row: 1, unit: "records", does: "What is written to the behaviour topics. A record may hold many events" },
  aggregate: { column: 1, row: 1, unit: "events", does: "Counts events by video and minute. Its lag is in records" },
  stats: { column: 2, row: 1, unit: "records", does: "Merges counts and rows into Redis" },
  index: { column: 3, row: 1, unit: "videos", does: "Writes changed videos to the index" },
  serve: { column: 4, row: 1, unit: "recalls", does: "Answers the API" },
  history: { column: 1, row: 2, unit: "records", does: "Stores watch positions" },
};

// An edge is [from, to, label, the side of `to` that it enters].
const edges = [
  ["content", "capture", "MySQL", "left"],
  ["capture", "stats", "catalog", "top"],
  ["changes", "stats", "catalog", "top"],
  ["events", "aggregate", "Kafka", "left"],
  ["aggregate", "stats", "deltas", "left"],
  ["stats", "index", "Redis", "left"],
  ["index", "serve", "search", "left"],
  ["events", "history", "Kafka", "left"],
  ["history", "serve", "archive and Redis", "bottom"],
];

const tones = { ok: "good", behind: "warn", warning: "warn", problem: "bad", stalled: "bad", stopped: "bad", absent: "warn", off: "plain off", unknown: "plain" };

const corner = (name) => ({ x: 1 + layout[name].column * across, y: 1 + layout[name].row * down });

function edge([from, to, label, side], flowing) {
  const a = corner(from), b = corner(to);
  const y = (side === "left" ? b.y : a.y) + height / 2;
  let d, tip, turn = 0;
  if (side === "left") {
    d = a.y === b.y ? `M${a.x + width} ${y}` : `M${a.x + width / 2} ${a.y + height}V${y - 12}q0 12 12 12`;
    [d, tip] = [`${d}H${b.x - 6}`, [b.x, y]];
  } else {
    const sign = side === "top" ? 1 : -1;
    [tip, turn] = [[b.x + width / 2, side === "top" ? b.y : b.y + height], 90 * sign];
    d = `M${a.x + width} ${y}H${tip[0] - 12}q12 0 12 ${12 * sign}V${tip[1] - 6 * sign}`;
  }
  const middle = side === "left" ? b.x - (across - width) / 2 - 2 : (a.x + width + tip[0]) / 2;
  return svg("g", { class: flowing ? "edge flowing" : "edge" },
    svg("path", { d }),
    svg("polygon", { points: "0,0 -8,-4.5 -8,4.5", transform: `translate(${tip}) rotate(${turn})` }),
    svg("text", { class: "quiet", x: middle, y: y - 8, "text-anchor": "middle" }, label));
}

function backlog(stage) {
  const parts = [stage.lag != null && `lag ${compact(stage.lag)}`, stage.delay_seconds != null && `delay ${seconds(stage.delay_seconds)}`];
  return parts.filter(Boolean).join(" · ");
}

function box(stage, note) {
  const entry = layout[stage.name], { x, y } = corner(stage.name);
  const state = stage.state === "ok" && stage.processes > 1 ? `ok ×${stage.processes}` : stage.state;
  return svg("g", { class: `stage ${tones[stage.state]}`, transform: `translate(${x} ${y})`, "data-stage": stage.name },
    svg("title", {}, entry.does, stage.processes > 0 && `, in ${plural(stage.processes, "process", "processes")}`),
    svg("rect", { width, height, rx: 9 }),
    svg("circle", { cx: 16, cy: 16, r: 4 }),
    svg("text", { class: "name", x: 26, y: 20.5 }, stage.name),
    svg("text", { class: "state", x: width - 12, y: 20.5, "text-anchor": "end" }, state),
    stage.state === "off" ? svg("text", { class: "quiet", x: 12, y: 48 }, entry.off) : [
      svg("text", { class: "rate", x: 12, y: 44 }, rate(stage.rate), svg("tspan", { class: "unit", dx: 5 }, `${entry.unit}/s`)),
      svg("text", { class: "quiet", x: 12, y: 62 }, note ?? backlog(stage)),
    ]);
}

// list takes the graph's place on a screen that is too narrow for it.
const list = (stages, notes) => h("div", { class: "stages" }, table(stages.filter((s) => s.state !== "off"),
  ["Stage", "", (s) => [s.name, " ", badge(tones[s.state], s.state)]],
  ["Rate", "number", (s) => `${rate(s.rate)}/s`],
  ["", "quiet", (s) => notes[s.name] ?? backlog(s)]));

// graph draws the overview's stages. notes has, by stage name, a line to show in place of the backlog.
export function graph(stages, notes) {
  const moving = Object.fromEntries(stages.map((s) => [s.name, s.rate > 0 && ["ok", "behind", "warning"].includes(s.state)]));
  const known = stages.filter((s) => s.name in layout);
  return [
    h("div", { class: "graph" }, svg("svg", { viewBox: `0 0 ${4 * across + width + 2} ${2 * down + height + 2}` },
      edges.filter(([from, to]) => from in moving && to in moving).map((e) => edge(e, moving[e[0]])),
      known.map((s) => box(s, notes[s.name])))),
    list(known, notes),
  ];
}
