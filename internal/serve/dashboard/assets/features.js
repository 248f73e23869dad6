// The figures that the pages of videos and users share: counts by horizon and by dimension, profiles and imported features.
import { h } from "./dom.js";
import { compact, count, length, moment, percent } from "./format.js";
import { counterName, horizonName } from "./names.js";
import { bar, code, empty, facts, quiet, table } from "./parts.js";

export const amount = (counter, n) => (counter === "play_ms" ? length : count)(n);

// off takes the place of a table that the settings do not ask for.
export const off = (...remedy) => empty("Not counted", remedy);

const labels = new Map([["30d", "30 days"], ["all", "All time"], ["viewers", "Viewers"], ["users", "Users"]]);

// counted says since when some options are counted. The server gives null for one that lacks no event.
export function counted(since, ...options) {
  const notes = options.filter((name) => since?.[name]).map((name) => `${labels.get(name) ?? name.replace("by:", "By ")}: counted since ${moment(since[name])}.`);
  return notes.length > 0 && quiet(notes.join(" "));
}

// totals has a column for each horizon. The server lists those shortest first.
export const totals = (stats) => table(Object.keys(Object.values(stats).at(-1)),
  ["", "title", counterName], ...Object.keys(stats).map((key) => [horizonName(key), "number", (counter) => amount(counter, stats[key][counter])]));

// dimension has a row for each of a dimension's values, with its counts over one horizon.
export function dimension(name, values, over) {
  const rows = Object.entries(values).map(([value, stats]) => ({ value, counts: stats[over] }));
  return table(rows,
    [name, "title", (row) => h("bdi", {}, row.value)],
    ...Object.keys(rows[0].counts).map((counter) => [counterName(counter), "number", (row) => amount(counter, row.counts[counter])]),
    ["click rate", "number", ({ counts }) => percent(counts.exposure ? counts.click / counts.exposure : null)]);
}

const shownWeights = 5;

// weights lists the heaviest of a profile's tags or authors.
export const weights = (heading, list) => list.length > 0 && [
  table(list.slice(0, shownWeights),
    [heading, "title", (item) => h("bdi", {}, item.name)],
    ["Weight", "number", (item) => compact(item.weight)],
    ["", "", (item) => bar(["blue", Math.max(0, item.weight) / list[0].weight])]),
  list.length > shownWeights && quiet(`and ${count(list.length - shownWeights)} more`),
];

const shownItems = 4, shownLetters = 200;

// brief shortens a long value, such as an embedding.
export function brief(value) {
  const long = Array.isArray(value) && value.length > 2 * shownItems;
  const text = long ? `[${value.slice(0, shownItems).map((item) => JSON.stringify(item)).join(", ")}, …] (${count(value.length)} items)` : JSON.stringify(value);
  return text.length > shownLetters ? `${text.slice(0, shownLetters)}…` : text;
}

// imported lists features as JSON, so that the text "7" can be told from the number. It gives false if there are none.
export const imported = (features) => Object.keys(features ?? {}).length > 0 &&
  h("div", { class: "scroll" }, facts(...Object.entries(features).map(([name, value]) => [h("bdi", {}, name), h("bdi", {}, brief(value))])));

export const noneImported = (kind) => empty("None imported", "Load some with ", code(`freshet import features ${kind} FILE`), ".");
