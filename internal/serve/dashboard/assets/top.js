// The panel of the videos that lead a ranking.
import { get } from "./api.js";
import { h } from "./dom.js";
import { count, percent } from "./format.js";
import { bar, choice, code, empty, Panel, table, tags, videoLink } from "./parts.js";

const measures = [["click", "Clicks"], ["play", "Plays"], ["exposure", "Exposures"], ["like", "Likes"], ["comment", "Comments"]];

// horizonName turns a key of "stats", such as "7d", into a label.
export const horizonName = (key) =>
  ({ "1h": "Last hour", all: "All time" })[key] ?? key.replace(/(\d)m$/, "$1 minutes").replace(/(\d)h$/, "$1 hours").replace(/(\d)d$/, "$1 days");

export function topVideos(signal) {
  const reload = () => panel.load(make);
  const measure = choice("Rank by", measures, reload), horizon = choice("Over", [["1h", horizonName("1h")]], reload);
  const panel = new Panel("top", "Top videos", "two-thirds", measure, horizon);

  async function make() {
    const by = measure.value, over = horizon.value, label = measure.selectedOptions[0].text;
    const { items, stale } = await get(`recall?sort=${by}_${over}&limit=10&fields=title,tags,stats`);
    panel.note(stale ? "stale: the index does not answer" : "through the recall cache");
    if (items.length === 0) return empty("No searchable videos", "Load some with ", code("freshet import videos FILE"), ", or set ", code("mysql.dsn"), ".");
    if (horizon.length === 1) {
      horizon.append(...Object.keys(items[0].stats).filter((key) => key !== over).map((key) => h("option", { value: key }, horizonName(key))));
    }
    const value = (v) => v.stats[over][by];
    return table(items,
      ["#", "quiet", (_, i) => i + 1],
      ["Video", "clip", videoLink],
      ["Tags", "", (v) => tags(v.tags?.slice(0, 2))],
      ["Click rate", "number", (v) => percent(v.stats[over].exposure ? v.stats[over].click / v.stats[over].exposure : null)],
      [label, "number", (v) => count(value(v))],
      ["", "", (v) => bar(["blue", value(v) / value(items[0])])]);
  }
  return panel.keep(signal, 5000, make);
}
