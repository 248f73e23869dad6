// Draws values over time, from zero up.
import { svg } from "./dom.js";
import { compact } from "./format.js";

const left = 44, top = 8, bottom = 20;

// ceiling returns the top of an axis: a round number that is at least most, and whose half is round too.
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(2, most)));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((n) => n * unit >= Math.max(2, most));
}

// frame draws the axes, and calls draw with the x and y scales for what goes inside them.
function frame({ label, width, height = 130, from, to, most, time, value = compact }, draw) {
  const peak = ceiling(most), right = Math.max(width, 200);
  const x = (ts) => +(left + ((ts - from) / (to - from)) * (right - left - 1)).toFixed(1);
  const y = (v) => +(top + (1 - v / peak) * (height - top - bottom)).toFixed(1);
  return svg("svg", { class: "chart", viewBox: `0 0 ${right} ${height}`, role: "img", "aria-label": label },
    [0, peak / 2, peak].map((v) => [
      svg("line", { class: "rule", x1: left, x2: right, y1: y(v), y2: y(v) }),
      svg("text", { class: "quiet", x: left - 7, y: y(v) + 4, "text-anchor": "end" }, value(v)),
    ]),
    ["start", "middle", "end"].map((anchor, i) => {
      const ts = from + (i * (to - from)) / 2;
      return svg("text", { class: "quiet", x: x(ts), y: height - 3, "text-anchor": anchor }, time(ts));
    }),
    draw(x, y));
}

// runs splits points into the runs between unknown values.
function runs(points, of) {
  const all = [[]];
  for (const p of points) of(p) == null ? all.push([]) : all.at(-1).push(p);
  return all.filter((run) => run.length > 0);
}

// lines draws each series of points. A limit is dashed, and left out while it is so high that it would flatten the rest.
export function lines(options, points, series, limit) {
  const peakOf = (of) => Math.max(0, ...points.map((p) => of(p) ?? 0));
  const to = points.at(-1).ts, from = Math.min(points[0].ts, to - 30_000);
  let most = Math.max(...series.map((s) => peakOf(s.of)));
  if (limit && peakOf(limit.of) <= 3 * most) {
    series = [...series, { ...limit, dashed: true }];
    most = Math.max(most, peakOf(limit.of));
  }
  return frame({ ...options, from, to, most }, (x, y) => series.map((s) => runs(points, s.of).map((run) => {
    const d = `M${run.map((p) => `${x(p.ts)} ${y(s.of(p))}`).join("L")}h0`;
    return [
      s.area && svg("path", { class: `area ${s.tone}`, d: `${d}V${y(0)}H${x(run[0].ts)}Z` }),
      svg("path", { class: `line ${s.tone}${s.dashed ? " dashed" : ""}`, d }),
    ];
  })));
}

// columns draws a column for each bucket of {ts, value}, and marks the picked one. A bucket is step ms long.
export function columns(options, buckets, step, picked) {
  const most = Math.max(0, ...buckets.map((b) => b.value));
  return frame({ ...options, most }, (x, y) => buckets.map((b, i) => {
    const place = { x: x(b.ts), width: x(b.ts + step) - x(b.ts) };
    return svg("g", { class: i === picked ? "picked" : null },
      b.value > 0 && svg("rect", { class: "column", ...place, width: 0.8 * place.width, y: y(b.value), height: y(0) - y(b.value), rx: 1 }),
      svg("rect", { class: "target", "data-bucket": i, ...place, y: top, height: y(0) - top }));
  }));
}
