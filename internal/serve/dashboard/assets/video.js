// A video's page: what Redis holds of it, its series, its features and its author's, and whether the index agrees.
import { about, poll } from "./api.js";
import { choice } from "./controls.js";
import { h, refresh } from "./dom.js";
import { counted, dimension, imported, noneImported, off, totals } from "./features.js";
import { count, exactly, moment, position, sentence } from "./format.js";
import { counterName, horizonName } from "./names.js";
import { badge, code, empty, facts, notice, Panel, prose, quiet, table, tags, titleOf } from "./parts.js";
import { seriesPanel } from "./series.js";

const inRedis = { enabled: "Yes", disabled: "Yes, disabled", deleted: "No, deleted", unknown: "No" };

// outside says how a video is outside its availability, if it is.
function outside({ available_from, available_until }) {
  if (Date.parse(available_until) <= Date.now()) return "No longer available";
  return Date.parse(available_from) > Date.now() && "Not available yet";
}

// describe lists a video's fields. Those that it does not know are shown by name, as attrs are.
const describe = ({
  id, title, stats, rates, by, features, since, author_id, tags: list, enabled, published_at, available_from, available_until, duration_ms, show_id, season, episode, attrs, ...others
}) => facts(
  ["Author", author_id],
  ["Tags", list?.length > 0 && tags(list)],
  ["State", enabled ? badge("good", "enabled") : badge("warn", "disabled")],
  ["Published", published_at && moment(published_at)],
  ["Available from", available_from && exactly(available_from)],
  ["Available until", available_until && exactly(available_until)],
  ["Duration", duration_ms && position(duration_ms)],
  ["Show", show_id && [show_id, season != null && `, season ${season}`, episode != null && `, episode ${episode}`]],
  ...[others, attrs ?? {}].flatMap(Object.entries).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]));

const statistics = ({ stats, since }) => [
  totals(stats), counted(since, "30d", "all", "viewers"),
  since?.viewers !== undefined && quiet("Viewers are an estimate of the distinct users with a play."),
  !since && quiet(code("stats.horizons"), " adds 30 days and all time, and ", code("stats.viewers"), " adds unique viewers."),
];

const agreementOf = (id) => about("videos", id, "/agreement");

// video resolves to null if there is none. If Redis cannot serve it, the agreement fails too, and names the cause.
const video = (id, rest) => about("videos", id, rest).catch(async (error) => {
  if (error.status === 404) return null;
  if (error.status === 503) await agreementOf(id);
  throw error;
});
const none = () => empty("Nothing to show", "Redis does not hold this video.");

// dimensionsPanel returns the panel of counts by dimension, and a function that draws it for a video or for null.
function dimensionsPanel() {
  let shown;
  const horizon = choice("over", "Over", ["7d"], horizonName, () => draw(shown), { more: true });
  const panel = new Panel("dimensions", "By dimension", "two-thirds", horizon);
  horizon.hidden = true;

  function draw(v) {
    [shown, horizon.hidden] = [v, !v?.by];
    if (!v?.by) return panel.show(v ? off(code("stats.dimensions"), " splits the counts by an attr of events, such as the surface.") : none());
    horizon.offer(Object.keys(v.stats));
    panel.show(Object.entries(v.by).map(([name, values]) => [dimension(name, values, horizon.value), counted(v.since, `by:${name}`)]));
  }
  return [panel, draw];
}

async function author(id) {
  const a = await about("authors", id);
  return [
    quiet("All the videos of ", h("bdi", {}, id), "."),
    a.stats ? [totals(a.stats), counted(a.since, "30d", "all")] : off("Add ", code("author"), " to ", code("stats.of"), "."),
    imported(a.features),
  ];
}

function verdict(a) {
  if (a.state === "differ") return badge("bad", "They differ");
  if (a.state === "pending") return badge("blue", "Changes are waiting");
  if (a.log_unread) return badge("warn", "Changes may be waiting");
  return a.in_index ? badge("good", "They agree") : badge("plain", a.in_redis === "disabled" ? "Not searchable" : "In neither");
}

const presence = (redis, index) => facts(["In Redis", h("span", { id: "in-redis" }, redis)], ["In the index", h("span", { id: "in-index" }, index)]);

// comparison uses the longest horizon that every index has.
const comparison = (a, held, over = "7d") => [
  presence(inRedis[a.in_redis], a.in_index ? "Yes" : "No"),
  quiet(sentence(a.detail), a.state === "differ" && [" ", code("freshet verify --repair"), " mends it."],
    a.in_index && held && outside(held) && " The index keeps a video outside its availability, and searches pass over it.",
    a.log_unread && " Kafka does not answer, so what waits there is not known."),
  held && table(Object.keys(held.stats[over]).filter((counter) => counter !== "play_ms" && counter !== "viewers"),
    [horizonName(over), "", counterName],
    ["Redis", "number", (counter) => count(held.stats[over][counter])],
    ["Index", "number", (counter) => count(a.document?.stats?.[over]?.[counter])]),
];

// absence explains a video that Redis does not hold, as far as its agreement is known.
function absence(a) {
  if (a?.waiting_for === "stats") return empty("Not in Redis yet", sentence(a.detail));
  if (a?.in_redis === "deleted") return empty("This video was deleted");
  if (!a || a.log_unread) return empty("Not in Redis", "Whether a change to it is waiting in Kafka is not known.");
  return empty("No video has this id", "Redis has none, and none is waiting in Kafka.");
}

export function videoPage(signal, id) {
  const title = h("h1", {}, `Video ${id}`);
  const details = new Panel("details", "Details", "third"), counts = new Panel("totals", "Statistics", "two-thirds");
  const agreement = new Panel("agreement", "Redis and the index", "third");
  const features = new Panel("imported", "Imported features", "third"), byAuthor = new Panel("author", "Author", "");
  const [dimensions, drawDimensions] = dimensionsPanel();
  const series = seriesPanel(signal, async (step) => (await video(id, `/series?step=${step}`)) ?? { instead: none() });
  // The video's panels are drawn from one pair of answers, so that they agree with each other.
  poll(signal, 2000, async () => {
    const [{ value: v, reason: failure }, { value: a, reason: unchecked }] = await Promise.allSettled([video(id), agreementOf(id)]);
    refresh(title, h("bdi", {}, titleOf(v ?? { id })));
    agreement.note(a && verdict(a));
    agreement.show(a ? comparison(a, v) : [presence(failure ? "Not known" : v ? "Yes" : "No", "Not known"), quiet(prose(sentence(unchecked.message)))]);
    if (failure) return [details, counts, features, dimensions, byAuthor].forEach((panel) => panel.fail(failure));
    const hidden = v && outside(v);
    details.show(hidden && notice("warn", `${hidden}: it is in no recall, feed, next episode or continue-watching row.`), v ? describe(v) : absence(a));
    counts.show(v ? statistics(v) : none());
    features.show(v ? imported(v.features) || noneImported("video") : none());
    drawDimensions(v);
    await byAuthor.load(() => (v ? author(v.author_id) : none()));
  });
  return {
    title: `Video ${id} · Freshet`,
    content: [
      h("div", { class: "heading" }, quiet(h("a", { href: "#/" }, "Overview"), ` / Video ${id}`), title),
      details.element, counts.element, agreement.element, series, features.element, dimensions.element, byAuthor.element,
    ],
  };
}
