// The panel of the videos that lead a ranking.
import { get } from "./api.js";
import { choice } from "./controls.js";
import { capital, count, percent } from "./format.js";
import { horizonName, measureName } from "./names.js";
import { bar, code, empty, Panel, table, tags, videoLink } from "./parts.js";

const labelOf = (measure) => capital(measureName(measure));

export function topVideos(signal) {
  const reload = () => panel.load(make);
  const measure = choice("by", "Rank by", ["click", "play", "exposure", "like", "comment"], labelOf, reload);
  const horizon = choice("over", "Over", ["1h"], horizonName, reload, { more: true });
  const panel = new Panel("top", "Top 10 videos", "two-thirds", measure, horizon);

  async function make() {
    const by = measure.value, over = horizon.value;
    const { items, stale } = await get(`recall?sort=${by}_${encodeURIComponent(over)}&limit=10&fields=title,tags,stats,season,episode`);
    panel.note(stale ? "stale: the index does not answer" : "through the recall cache");
    if (items.length === 0) return empty("No searchable videos", "Load some with ", code("freshet import videos FILE"), ", or set ", code("mysql.dsn"), ".");
    horizon.offer(Object.keys(items[0].stats));
    const value = (v) => v.stats[over][by];
    return table(items,
      ["#", "rank", (_, i) => i + 1],
      ["Video", "title", videoLink],
      ["Tags", "", (v) => tags(v.tags, 2)],
      ["Click rate", "number", (v) => percent(v.stats[over].exposure ? v.stats[over].click / v.stats[over].exposure : null)],
      [labelOf(by), "number", (v) => count(value(v))],
      ["", "", (v) => bar(["blue", value(v) / value(items[0])])]);
  }
  return panel.keep(signal, 5000, make);
}
