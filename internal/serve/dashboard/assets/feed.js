// The panel of a user's feed, with the reason for each video's rank.
import { about } from "./api.js";
import { lengthener } from "./controls.js";
import { h } from "./dom.js";
import { brief } from "./features.js";
import { compact, count, length, percent } from "./format.js";
import { channelName, variableName } from "./names.js";
import { badge, empty, facts, figure, figures, notice, Panel, quiet, table, tags, videoLink } from "./parts.js";

const slots = { pin: "pinned", new: "new, on trial" };

const funnel = (trace, shown) => [
  figures(figure("Found", count(trace.recalled)), figure("Watched or hidden", count(trace.watched)), figure("Blocked", count(trace.blocked)),
    figure("Kept by score", count(trace.kept)), trace.dropped > 0 && figure("Dropped by the ranker", count(trace.dropped)), figure("Shown", count(shown))),
  facts(
    ["Likes", trace.tags?.length ? tags(trace.tags, 5) : "not known yet"],
    ["Found among", Object.entries(trace.channels ?? {}).map(([name, n]) => `${channelName(name)} ${count(n)}`).join(" · ")]),
];

function valueOf(name, value) {
  if (typeof value !== "number") return value == null ? "–" : brief(value);
  if (/_affinity$|(^|_)(ctr|rate|completion)_(\d+[hd]|all)$/.test(name)) return percent(value);
  return /play_ms_|^duration_ms$/.test(name) ? length(value) : compact(value);
}

const ranking = (items, order) => [
  table(items,
    ["#", "rank", (_, i) => i + 1],
    ["Video", "title", (v) => [videoLink(v), slots[v.explain.slot] && [" ", badge("violet", slots[v.explain.slot])]]],
    ["Found among", "", (v) => tags(v.explain.channels.map(channelName))],
    ...Object.keys(items[0].explain.variables).map((name) => [variableName(name), "number", (v) => valueOf(name, v.explain.variables[name])]),
    [order === "fine" ? "Ranker's score" : "Score", "number", (v) => h("strong", {}, compact(v.explain[order]))]),
  quiet(order === "fine" ? "The figures chose which videos the ranker was sent. " : "The score is computed from the figures beside it. ",
    "A liking is the share of the user's recent videos that have the tag or the author."),
];

export function feedPanel(signal, id) {
  const more = lengthener("feed", 12, () => panel.load(make));
  const panel = new Panel("feed", "Feed, explained", "", more);

  async function make() {
    const feed = await about("users", id, `/feed?explain=true&limit=${more.limit()}`), { items, explain } = feed;
    const all = items.length < more.limit() ? items.length : explain.kept - (explain.dropped ?? 0);
    more.loaded(all);
    panel.note(feed.stale && badge("warn", "stale"), all > items.length && `the first ${items.length} of up to ${count(all)}`);
    return [
      feed.degraded?.map((fault) => notice("warn", `Made without ${fault.stage}: ${fault.error}`)),
      funnel(explain, items.length),
      items.length === 0 ? empty("No video to offer", "No channel found one that this user has not watched.") : ranking(items, explain.order),
    ];
  }
  return panel.keep(signal, 10_000, make);
}
