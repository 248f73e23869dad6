// The pieces that pages are made of.
import { pageOf } from "./address.js";
import { poll } from "./api.js";
import { h, refresh } from "./dom.js";

export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);
export const quiet = (...text) => h("p", { class: "quiet" }, text);
export const code = (text) => h("code", {}, text);
// prose shows a message from the server, and formats the parts between backticks as code.
export const prose = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? code(part) : part));
export const notice = (tone, ...text) => h("p", { class: `notice ${tone}` }, text);
export const empty = (title, ...hint) => h("div", { class: "empty" }, h("p", {}, title), hint.length > 0 && quiet(hint));

// tags shows the first few of a list, and says how many more there are.
export const tags = (list, most = Infinity) => h("span", { class: "row" },
  (list ?? []).slice(0, most).map((tag) => h("span", { class: "tag" }, h("bdi", {}, tag))),
  list?.length > most && h("span", { class: "quiet" }, `+${list.length - most}`));

export const titleOf = (video) => video.title || `Video ${video.id}`;

// shorten cuts the middle from a long title, since it is the end that tells one episode from another.
function shorten(title) {
  const letters = [...title];
  return letters.length > 100 ? `${letters.slice(0, 60).join("")} … ${letters.slice(-30).join("")}` : title;
}

export const videoLink = (video) => [
  h("a", { href: pageOf("videos", video.id), title: titleOf(video) }, h("bdi", {}, shorten(titleOf(video)))),
  video.episode != null && [" ", h("span", { class: "quiet short" }, `S${video.season ?? 1} E${video.episode}`)],
];

// figure is a labelled number. With a tone (a colour class), it is also the legend of a line or a bar.
export const figure = (label, value, tone) =>
  h("dl", { class: "figure" }, h("dt", { class: tone && `keyed ${tone}` }, label), h("dd", { class: "value" }, value));
export const figures = (...list) => h("div", { class: "figures" }, list);

// facts lists [name, value] pairs, and leaves out those with no value.
export const facts = (...pairs) =>
  h("dl", { class: "facts" }, pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

// bar draws a stacked bar from [tone, share] pairs.
export const bar = (...parts) =>
  h("div", { class: "bar" }, parts.map(([tone, share]) => h("span", { class: tone, style: { width: `${100 * Math.min(1, share || 0)}%` } })));

// table takes each column as [heading, CSS class, function from a row to its cell]. In a narrow panel, each row of a table
// with many columns becomes a block in which the cells carry their headings.
export const table = (rows, ...columns) =>
  h("div", { class: columns.length > 3 ? "scroll stacks" : "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map(([heading, kind]) => h("th", { class: kind, scope: "col" }, heading)))),
    h("tbody", {}, rows.map((row, i) => h("tr", {}, columns.map(([heading, kind, cell]) => h("td", { class: kind, "data-heading": heading }, cell(row, i))))))));

export class Panel {
  #body = h("div", { class: "body" }, empty(quiet("Loading…")));
  #note = h("span", { class: "row quiet" });
  #loads = 0;

  constructor(id, title, width, ...controls) {
    this.element = h("section", { id, class: `panel ${width}` },
      h("header", {}, h("h2", {}, title), h("span", { class: "row" }, this.#note, controls)), this.#body);
  }

  get width() { return this.#body.clientWidth; }
  show(...content) { refresh(this.#body, content); }
  note(...content) { refresh(this.#note, content); }

  fail(error) {
    this.note();
    this.show(empty("Not available", prose(error.message)));
  }

  // load shows what make returns, or its error, unless a later load has begun.
  async load(make) {
    const mine = ++this.#loads;
    try {
      const content = await make();
      if (mine === this.#loads) this.show(content);
    } catch (error) {
      if (error.status === undefined) reportError(error);
      if (mine === this.#loads) this.fail(error);
    }
  }

  // keep repeats load until signal aborts, and returns the panel's element.
  keep(signal, pause, make) {
    poll(signal, pause, () => this.load(make));
    return this.element;
  }
}
