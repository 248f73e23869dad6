// A user's page: what they have watched, their features, and their feed.
import { about, poll } from "./api.js";
import { lengthener, pager } from "./controls.js";
import { h } from "./dom.js";
import { counted, imported, noneImported, off, totals, weights } from "./features.js";
import { feedPanel } from "./feed.js";
import { ago, position } from "./format.js";
import { badge, bar, code, empty, Panel, quiet, table, videoLink } from "./parts.js";

const pageSize = 12, longestRow = 999;

// describer returns a function that adds its video to each history entry. It looks up each video id only once.
function describer() {
  const known = new Map();
  const lookUp = (id) => about("videos", id).catch(() => (known.delete(id), { id }));
  return (entries) => Promise.all(entries.map(async (entry) => {
    if (!known.has(entry.video_id)) known.set(entry.video_id, lookUp(entry.video_id));
    return { ...entry, video: await known.get(entry.video_id) };
  }));
}

// isNext tells an episode that is offered from its start. Its time is when the user last watched the show.
const isNext = (e) => e.show_id && e.position_ms === 0;

const watches = (entries) => table(entries,
  ["Video", "title", (e) => videoLink(e.video)],
  ["Position", "number", (e) => [position(e.position_ms), e.video.duration_ms > 0 && h("span", { class: "quiet" }, ` / ${position(e.video.duration_ms)}`)]],
  ["", "", (e) => e.video.duration_ms > 0 && bar([e.position_ms >= 0.95 * e.video.duration_ms ? "good" : "blue", e.position_ms / e.video.duration_ms])],
  ["Watched", "number", (e) => (isNext(e) ? badge("violet", "up next") : ago(e.ts || null))]);

function historyPanel(signal, id, describe) {
  const pages = pager("history", () => panel.load(make));
  const panel = new Panel("history", "Watch history", "half", pages.buttons);

  async function make() {
    const cursor = pages.cursor();
    const page = await about("users", id, `/history?limit=${pageSize}${cursor ? `&cursor=${encodeURIComponent(cursor)}` : ""}`);
    pages.loaded(cursor, page.next_cursor);
    panel.note((cursor || page.next_cursor) && `page ${pages.number()}`);
    if (page.items.length === 0) return empty("Nothing watched", "Events with ", code("user_id"), " and ", code("position_ms"), " appear here.");
    return watches(await describe(page.items));
  }
  return panel.keep(signal, 5000, make);
}

function continuePanel(signal, id, describe) {
  const more = lengthener("continue", pageSize, () => panel.load(make));
  const panel = new Panel("continue", "Continue watching", "half", more);

  async function make() {
    const limit = more.limit(), { items } = await about("users", id, `/continue?limit=${limit + 1}`); // the last tells whether there are more
    more.loaded(items.length > limit ? longestRow : 0);
    panel.note(items.length > limit && `the first ${limit}`);
    if (items.length === 0) return empty("Nothing to go on with", "Unfinished videos and next episodes appear here.");
    return watches(await describe(items.slice(0, limit)));
  }
  return panel.keep(signal, 5000, make);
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
