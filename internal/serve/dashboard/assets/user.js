// A user's page: what they have watched, their features, and their feed with the reason for each video's rank.
import { about, poll } from "./api.js";
import { h } from "./dom.js";
import { counted, imported, noneImported, off, totals, weights } from "./features.js";
import { ago, compact, count, percent, position } from "./format.js";
import { badge, bar, code, empty, facts, figure, figures, notice, Panel, quiet, table, tags, videoLink } from "./parts.js";

const pageSize = 12;

// describer returns a function that adds its video to each history entry. It looks up each video id only once.
function describer() {
  const known = new Map();
  const lookUp = (id) => about("videos", id).catch(() => (known.delete(id), { id }));
  return (entries) => Promise.all(entries.map(async (entry) => {
    if (!known.has(entry.video_id)) known.set(entry.video_id, lookUp(entry.video_id));
    return { ...entry, video: await known.get(entry.video_id) };
  }));
}

const watches = (entries) => table(entries,
  ["Video", "clip", (e) => videoLink(e.video)],
  ["Position", "number", (e) => [position(e.position_ms), e.video.duration_ms > 0 && h("span", { class: "quiet" }, ` / ${position(e.video.duration_ms)}`)]],
  ["", "", (e) => e.video.duration_ms > 0 && bar([e.position_ms >= 0.95 * e.video.duration_ms ? "good" : "blue", e.position_ms / e.video.duration_ms])],
  ["Watched", "number", (e) => ago(e.ts || null)]);

function historyPanel(signal, id, describe) {
  const cursors = [];
  let next;
  const turn = (change) => () => {
    change();
    newer.disabled = older.disabled = true;
    panel.load(make);
  };
  const newer = h("button", { disabled: "", click: turn(() => cursors.pop()) }, "Newer");
  const older = h("button", { disabled: "", click: turn(() => cursors.push(next)) }, "Older");
  const panel = new Panel("history", "Watch history", "half", newer, older);

  async function make() {
    const cursor = cursors.at(-1);
    const page = await about("users", id, `/history?limit=${pageSize}${cursor ? `&cursor=${encodeURIComponent(cursor)}` : ""}`);
    if (cursor === cursors.at(-1)) [next, newer.disabled, older.disabled] = [page.next_cursor, !cursor, !page.next_cursor];
    if (page.items.length === 0) return empty("Nothing watched", "Events with ", code("user_id"), " and ", code("position_ms"), " appear here.");
    return watches(await describe(page.items));
  }
  return panel.keep(signal, 5000, make);
}

const continuePanel = (signal, id, describe) => new Panel("continue", "Continue watching", "half").keep(signal, 5000, async () => {
  const { items } = await about("users", id, `/continue?limit=${pageSize}`);
  return items.length === 0 ? empty("Nothing to go on with", "Unfinished videos and next episodes appear here.") : watches(await describe(items));
});

const funnel = (trace, shown) => [
  figures(figure("Recalled", count(trace.recalled)), figure("Already watched", count(trace.watched)), figure("Blocked", count(trace.blocked)),
    figure("Kept by score", count(trace.kept)), figure("Shown", count(shown))),
  facts(
    ["Likes", trace.tags?.length ? tags(trace.tags.slice(0, 5)) : "not known yet"],
    ["Channels", Object.entries(trace.channels ?? {}).map(([name, n]) => `${name} ${count(n)}`).join(" · ")]),
];

const variables = ({ variables }) => Object.entries(variables).map(([name, value]) => `${name} = ${typeof value === "number" ? +value.toFixed(4) : value}`).join("\n");

function ranking(items, order) {
  const names = Object.keys(items[0].explain.variables).filter((name) => typeof items[0].explain.variables[name] === "number").slice(0, 6);
  const formatOf = (name) => (/affinity|^ctr|rate|^completion/.test(name) ? percent : compact);
  return table(items,
    ["#", "quiet", (_, i) => i + 1],
    ["Video", "text", (v) => [videoLink(v), v.explain.slot !== "ranked" && [" ", badge("violet", v.explain.slot)]]],
    ["Found by", "", (v) => tags(v.explain.channels)],
    ...names.map((name) => [name, "number", (v) => formatOf(name)(v.explain.variables[name])]),
    [order === "fine" ? "Ranker's score" : "Score", "number", (v) => h("strong", { title: variables(v.explain) }, compact(v.explain[order]))]);
}

function feedPanel(signal, id) {
  const panel = new Panel("feed", "Feed, explained", "");
  return panel.keep(signal, 10_000, async () => {
    const feed = await about("users", id, `/feed?explain=true&limit=${pageSize}`);
    panel.note(feed.stale && badge("warn", "stale"));
    return [
      feed.degraded?.map((fault) => notice("warn", `Made without ${fault.stage}: ${fault.error}`)),
      funnel(feed.explain, feed.items.length),
      feed.items.length === 0 ? empty("No video to offer", "No channel found one that this user has not watched.") : ranking(feed.items, feed.explain.order),
    ];
  });
}

const profile = ({ tags: liked, authors }) =>
  (liked.length + authors.length > 0 ? [weights("Tag", liked), weights("Author", authors)] : empty("No taste yet", "Clicks, plays, likes and comments add to it."));

// featurePanels returns three panels that are drawn from one answer.
function featurePanels(signal, id) {
  const counts = new Panel("totals", "Statistics", "half"), taste = new Panel("profile", "Tags and authors", "half");
  const features = new Panel("imported", "Imported features", ""), panels = [counts, taste, features];
  const notCounted = () => off("Add ", code("user"), " to ", code("stats.of"), ".");
  poll(signal, 5000, () => about("users", id).then((u) => {
    counts.show(u.stats ? [totals(u.stats), counted(u.since, "users", "30d", "all")] : notCounted());
    taste.show(u.stats ? [profile(u), counted(u.since, "users")] : notCounted());
    features.show(imported(u.features) || noneImported("user"));
  }, (error) => panels.forEach((panel) => panel.fail(error))));
  return panels.map((panel) => panel.element);
}

export function userPage(signal, id) {
  const describe = describer();
  return {
    title: `User ${id} · Freshet`,
    content: [
      h("div", { class: "heading" }, quiet(h("a", { href: "#/" }, "Overview"), ` / User ${id}`), h("h1", {}, `User ${id}`)),
      historyPanel(signal, id, describe), continuePanel(signal, id, describe), ...featurePanels(signal, id), feedPanel(signal, id),
    ],
  };
}
