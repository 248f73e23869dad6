// The controls of panels. Each keeps its state in the address, under a name of its own.
import { keep, kept } from "./address.js";
import { fill, h } from "./dom.js";

// choice is a menu of values, which nameOf turns into labels. If more are offered later, it takes any value that the address has.
export function choice(name, label, values, nameOf, change, { more = false } = {}) {
  const menu = h("select", { "aria-label": label, change: () => (keep(name, menu.value), change()) });
  // offer replaces the values, and keeps the chosen one if it is among them.
  menu.offer = (list, chosen = menu.value) => {
    if (list.join() === [...menu.options].map((option) => option.value).join()) return;
    fill(menu, list.map((value) => h("option", { value }, nameOf(value))));
    menu.value = list.includes(chosen) ? chosen : list[0];
  };
  menu.offer(more && kept(name) ? [kept(name)] : values, kept(name));
  return menu;
}

// button is never disabled outright, since it would then lose the keyboard's focus.
export function button(label, click) {
  const element = h("button", { "aria-disabled": "true", click }, label);
  element.enable = (on) => element.setAttribute("aria-disabled", String(!on));
  return element;
}

// pager has the buttons of a list that is read by cursors. Presses take turns, so that a quick second one is not lost.
export function pager(name, reload) {
  const cursors = kept(name)?.split(".") ?? [];
  let next, turning = Promise.resolve();
  const turn = (move) => () => {
    turning = turning.then(() => {
      if (!move()) return;
      next = null;
      keep(name, cursors.join("."));
      return reload();
    });
  };
  const newer = button("Newer", turn(() => cursors.pop())), older = button("Older", turn(() => next && cursors.push(next)));
  newer.enable(cursors.length > 0);
  return {
    buttons: [newer, older],
    cursor: () => cursors.at(-1),
    number: () => cursors.length + 1,
    // loaded is told the cursor that a page was read with, and the one that follows it.
    loaded(cursor, following) {
      if (cursor !== cursors.at(-1)) return;
      next = following;
      newer.enable(cursor);
      older.enable(next);
    },
  };
}

// lengthener is the button of a list that is cut. loaded tells it how long the list can be.
export function lengthener(name, step, reload) {
  let most = 0;
  const more = button("Show more", () => more.limit() < most && (keep(name, Math.min(more.limit() + step, most)), reload()));
  more.limit = () => Number(kept(name)) || step;
  more.loaded = (length) => more.enable((most = length) > more.limit());
  return more;
}
