// A video's page: what Redis holds of it, its series, and whether the index agrees.
import { about, poll } from "./api.js";
import { columns } from "./chart.js";
import { h, refresh } from "./dom.js";
import { clock, count, day, exactly, moment, position, seconds, sentence } from "./format.js";
import { badge, choice, code, empty, facts, notice, Panel, prose, quiet, table, tags, titleOf } from "./parts.js";
import { horizonName } from "./top.js";

const steps = { minute: { ms: 60_000, buckets: 60, time: clock }, hour: { ms: 3_600_000, buckets: 168, time: day } };
const inRedis = { enabled: "Yes", disabled: "Yes, disabled", deleted: "No, deleted", unknown: "No" };

const amount = (counter, n) => (counter === "play_ms" && n != null ? seconds(n / 1000) : count(n));
const nameOf = (counter) => (counter === "play_ms" ? "play time" : counter);

// outside says how a video is outside its availability, if it is.
function outside({ available_from, available_until }) {
  if (Date.parse(available_until) <= Date.now()) return "No longer available";
  return Date.parse(available_from) > Date.now() && "Not available yet";
}

// describe lists a video's fields. Those that it does not know are shown by name, as attrs are.
const describe = ({ id, title, stats, author_id, tags: list, enabled, published_at, available_from, available_until, duration_ms, show_id, season, episode, attrs, ...others }) => facts(
  ["Author", author_id],
  ["Tags", list?.length > 0 && tags(list)],
  ["State", enabled ? badge("good", "enabled") : badge("warn", "disabled")],
  ["Published", published_at && moment(published_at)],
  ["Available from", available_from && exactly(available_from)],
  ["Available until", available_until && exactly(available_until)],
  ["Duration", duration_ms && position(duration_ms)],
  ["Show", show_id && [show_id, season != null && `, season ${season}`, episode != null && `, episode ${episode}`]],
  ...[others, attrs ?? {}].flatMap(Object.entries).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]));

// The server lists the horizons shortest first.
const longest = (stats) => Object.keys(stats).at(-1);

const totals = (stats) => table(Object.keys(stats[longest(stats)]),
  ["", "", nameOf], ...Object.keys(stats).map((key) => [horizonName(key), "number", (counter) => amount(counter, stats[key][counter])]));

const agreementOf = (id) => about("videos", id, "/agreement");

// video resolves to null if there is none. If Redis cannot serve it, the agreement fails too, and names the cause.
const video = (id, rest) => about("videos", id, rest).catch(async (error) => {
  if (error.status === 404) return null;
  if (error.status === 503) await agreementOf(id);
  throw error;
});
const none = () => empty("Nothing to show", "Redis does not hold this video.");

function seriesPanel(signal, id) {
  const reload = () => panel.load(make);
  const counter = choice("Count", [["exposure", "exposure"]], reload);
  const step = choice("Over", [["minute", "Last hour, by minute"], ["hour", "7 days, by hour"]], reload);
  const panel = new Panel("series", "Series", "", counter, step);

  async function make() {
    const name = counter.value, { ms, buckets, time } = steps[step.value];
    const series = await video(id, `/series?step=${step.value}`);
    if (!series) return none();
    if (series.items.length === 0) return empty("No events in this period");
    if (counter.length === 1) {
      counter.append(...Object.keys(series.items[0]).filter((key) => key !== "start" && key !== name).map((key) => h("option", { value: key }, nameOf(key))));
    }
    const bars = series.items.map((item) => ({
      ts: Date.parse(item.start), value: name === "play_ms" ? item[name] / 60_000 : item[name], title: `${moment(item.start)}: ${amount(name, item[name])}`,
    }));
    const to = Math.max(Math.floor(Date.now() / ms) * ms, bars.at(-1).ts) + ms, from = to - buckets * ms;
    panel.note(name === "play_ms" && "in minutes");
    return columns({ label: `${nameOf(name)} over time`, width: panel.width, height: 220, from, to, time }, bars.filter((b) => b.ts >= from), ms);
  }
  return panel.keep(signal, 3000, make);
}

function verdict(a) {
  if (a.state === "differ") return badge("bad", "They differ");
  if (a.state === "pending") return badge("blue", "Changes are waiting");
  if (a.log_unread) return badge("warn", "Changes may be waiting");
  return a.in_index ? badge("good", "They agree") : badge("plain", a.in_redis === "disabled" ? "Not searchable" : "In neither");
}

const presence = (redis, index) => facts(["In Redis", h("span", { id: "in-redis" }, redis)], ["In the index", h("span", { id: "in-index" }, index)]);

const comparison = (a, held, over = held && longest(held.stats)) => [
  presence(inRedis[a.in_redis], a.in_index ? "Yes" : "No"),
  quiet(sentence(a.detail), a.state === "differ" && [" ", code("freshet verify --repair"), " mends it."],
    a.in_index && held && outside(held) && " The index keeps a video outside its availability, and searches pass over it.",
    a.log_unread && " Kafka does not answer, so what waits there is not known."),
  held && table(Object.keys(held.stats[over]).filter((counter) => counter !== "play_ms"),
    [horizonName(over), "", nameOf],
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
  const details = new Panel("details", "Details", "third"), counts = new Panel("totals", "Statistics", "third");
  const agreement = new Panel("agreement", "Redis and the index", "third");
  // The three panels are drawn from one pair of answers, so that they agree with each other.
  poll(signal, 2000, async () => {
    const [{ value: v, reason: failure }, { value: a, reason: unchecked }] = await Promise.allSettled([video(id), agreementOf(id)]);
    refresh(title, h("bdi", {}, titleOf(v ?? { id })));
    agreement.note(a && verdict(a));
    agreement.show(a ? comparison(a, v) : [presence(failure ? "Not known" : v ? "Yes" : "No", "Not known"), quiet(prose(sentence(unchecked.message)))]);
    if (failure) return [details, counts].forEach((panel) => panel.fail(failure));
    const hidden = v && outside(v);
    details.show(hidden && notice("warn", `${hidden}: it is in no recall, feed, next episode or continue-watching row.`), v ? describe(v) : absence(a));
    counts.show(v ? totals(v.stats) : none());
  });
  return {
    title: `Video ${id} · Freshet`,
    content: [
      h("div", { class: "heading" }, quiet(h("a", { href: "#/" }, "Overview"), ` / Video ${id}`), title),
      details.element, counts.element, agreement.element, seriesPanel(signal, id),
    ],
  };
}
