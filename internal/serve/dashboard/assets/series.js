// The panel of a video's counts over time. A slider picks the bucket whose value is written out, and so does pointing at the chart.
import { columns } from "./chart.js";
import { choice } from "./controls.js";
import { h, refresh } from "./dom.js";
import { amount } from "./features.js";
import { clock, day, moment } from "./format.js";
import { counterName } from "./names.js";
import { empty, Panel } from "./parts.js";

const steps = {
  minute: { ms: 60_000, buckets: 60, time: clock, name: "Last hour, by minute" },
  hour: { ms: 3_600_000, buckets: 168, time: day, name: "7 days, by hour" },
};

// read returns the series for a step, or what to show in its place.
export function seriesPanel(signal, read) {
  const reload = () => ((picked = null), panel.load(make));
  const counter = choice("count", "Count", ["exposure"], counterName, reload, { more: true });
  const step = choice("step", "Over", Object.keys(steps), (key) => steps[key].name, reload);
  const panel = new Panel("series", "Series", "two-thirds", counter, step);
  const slider = h("input", { type: "range", min: 0, "aria-label": "Time", input: () => pick(slider.valueAsNumber) }), reading = h("output");
  const footer = h("footer", { hidden: "" }, slider, reading);
  panel.element.append(footer);
  for (const event of ["pointerdown", "pointermove"]) panel.element.addEventListener(event, ({ target }) => target.dataset.bucket && pick(+target.dataset.bucket));
  // picked is the start of the bucket that the user chose. Until they choose, it is the latest one with a count.
  let buckets = [], picked;

  function pick(i) {
    picked = buckets[i].ts;
    panel.show(draw());
  }

  function draw() {
    const { ms, time } = steps[step.value], name = counterName(counter.value);
    const i = buckets.some((b) => b.ts === picked) ? buckets.findIndex((b) => b.ts === picked) : Math.max(0, buckets.findLastIndex((b) => b.value > 0));
    const text = `${moment(buckets[i].ts)}: ${amount(counter.value, buckets[i].count)}`;
    Object.assign(slider, { max: buckets.length - 1, value: i, ariaValueText: text });
    refresh(reading, text);
    return columns({ label: `${name} over time`, width: panel.width, height: 220, from: buckets[0].ts, to: buckets.at(-1).ts + ms, time }, buckets, ms, i);
  }

  async function make() {
    const asked = step.value, { items, instead } = await read(asked), { ms, buckets: length } = steps[asked];
    footer.hidden = !items?.length;
    if (footer.hidden) return instead ?? empty("No events in this period");
    if (asked !== step.value) return null; // the load of the new step replaces this one
    counter.offer(Object.keys(items[0]).filter((key) => key !== "start"));
    const counts = new Map(items.map((item) => [Date.parse(item.start), item[counter.value]])), inMinutes = counter.value === "play_ms";
    const last = Math.max(Math.floor(Date.now() / ms) * ms, ...counts.keys());
    buckets = Array.from({ length }, (_, i) => last - (length - 1 - i) * ms)
      .map((ts) => ({ ts, count: counts.get(ts) ?? 0, value: (counts.get(ts) ?? 0) / (inMinutes ? 60_000 : 1) }));
    panel.note(inMinutes && "in minutes");
    return draw();
  }
  return panel.keep(signal, 3000, make);
}
