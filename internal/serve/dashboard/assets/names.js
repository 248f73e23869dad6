// Turns the API's names into words.
import { capital } from "./format.js";

// horizonName turns a key of "stats", such as "7d", into a label.
export const horizonName = (key) =>
  ({ "1h": "Last hour", all: "All time" })[key] ?? key.replace(/(\d)m$/, "$1 minutes").replace(/(\d)h$/, "$1 hours").replace(/(\d)d$/, "$1 days");

export const counterName = (counter) => (counter === "play_ms" ? "play time" : counter);

const measures = new Map([
  ["exposure", "exposures"], ["click", "clicks"], ["play", "plays"], ["like", "likes"], ["comment", "comments"],
  ["play_ms", "play time"], ["ctr", "click rate"], ["completion", "share watched"],
]);
export const measureName = (name) => measures.get(name) ?? name.replaceAll("_", " ");

const variables = new Map([
  ["tag_affinity", "Liking for its tags"], ["author_affinity", "Liking for its author"], ["age_hours", "Age in hours"], ["channel_count", "Times found"],
]);
const scopes = { by_: "segment's ", author_: "author's ", user_: "user's " };

// variableName says what a variable of the feed's score is, such as "Author's clicks, 24 hours" for author_click_24h.
export function variableName(name) {
  const [, scope, measure, horizon] = name.match(/^(by_|author_|user_)?(.+)_(\d+[hd]|all)$/) ?? [];
  if (!measure) return variables.get(name) ?? capital(name.replace(/^(\w+)\./, "$1: ").replaceAll("_", " "));
  return capital(`${scopes[scope] ?? ""}${measureName(measure)}, ${horizonName(horizon).toLowerCase()}`);
}

const channels = new Map([["tags", "liked tags"], ["authors", "liked authors"], ["fresh", "newly published"]]);
export const channelName = (name) => channels.get(name) ?? name;
