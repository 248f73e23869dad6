// The panel of the shards, and of the Redis nodes that hold them.
import { get } from "./api.js";
import { h } from "./dom.js";
import { bytes, capital, compact, count, plural } from "./format.js";
import { badge, empty, figure, figures, notice, Panel, quiet, table } from "./parts.js";

const tones = { whole: "blue", resuming: "violet", rebuilding: "warn" };
const nameOf = (phase) => (phase === "whole" ? "ready" : phase);

function map(shards, statsProcesses) {
  if (shards.length === 0) return empty("Redis does not answer");
  const lacking = shards.filter((s) => s.phase === "rebuilding").length;
  if (lacking > 0 && statsProcesses === 0) return empty("No process runs stats", `Until one does, ${plural(lacking, "shard")} cannot be served.`);
  const sizes = shards.map((s) => s.videos ?? NaN), most = Math.max(...sizes), least = Math.min(...sizes);
  const phases = Object.entries(tones).map(([phase, tone]) => [phase, tone, shards.filter((s) => s.phase === phase).length]);
  return [
    figures(phases.map(([phase, tone, n]) => figure(capital(nameOf(phase)), count(n), tone))),
    h("div", { class: "shards" }, shards.map((s) => h("span", {
      class: tones[s.phase], style: { opacity: s.phase === "whole" ? 0.2 + 0.8 * (s.videos / most || 0) : 1 },
      title: `Shard ${s.shard}, ${nameOf(s.phase)}: ${plural(s.videos, "video")}, lag ${count(s.lag)}, ${count(s.due)} due for the index`,
    }))),
    most === 0 && quiet("No shard holds a video."),
    most > 0 && quiet(`Each holds ${least === most ? "" : `${count(least)} to `}${plural(most, "video")}; a stronger colour is more.`),
  ];
}

function load(n) {
  if (n.error || n.link_down) return badge("bad", n.error ? "down" : "no link");
  if (n.role === "replica") return `lag ${bytes(n.lag_bytes)}`;
  return n.role === "master" && n.skew ? `skew ${n.skew.toFixed(2)}` : "–";
}

const nodes = ([key, report]) => [
  report.nodes.length > 0 && table(report.nodes,
    [key === "redis" ? "Node" : "History's node", "", (n) => [n.addr, n.role !== n.addr && quiet(n.role)]],
    ["Keys", "number", (n) => compact(n.error ? null : n.keys)],
    ["Memory", "number", (n) => bytes(n.memory_bytes || null)],
    ["Balance", "number", load]),
  report.warnings.map((warning) => notice("warn", warning)),
];

export const shardsPanel = (signal) => new Panel("shards", "Redis shards", "third").keep(signal, 5000, async () => {
  const { shards, redis, stats_processes } = await get("shards");
  return [map(shards, stats_processes), Object.entries(redis).reverse().map(nodes)];
});
