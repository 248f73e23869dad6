// The address holds all that the user has chosen, as in #/users/7?feed=24, so that Back, a reload and a copied link show the same.

export const pageOf = (kind, id) => `#/${kind}/${encodeURIComponent(id)}`;

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // the user typed a bare percent sign
  }
}

function parse() {
  const [, path, query] = location.hash.match(/^([^?]*)\??(.*)$/s);
  return { path: path || "#/", choices: new URLSearchParams(query) };
}

// subject returns the kind and the id that the address names, or nothing for the first page.
export function subject() {
  const [, kind, id] = parse().path.match(/^#\/(videos|users)\/(.+)$/) ?? [];
  return kind ? [kind, decode(id)] : [];
}

export const kept = (name) => parse().choices.get(name);

// keep writes a choice into the address, or removes an empty one. It adds no step to the browser's history.
export function keep(name, value) {
  const { path, choices } = parse();
  value ? choices.set(name, value) : choices.delete(name);
  history.replaceState(null, "", choices.size > 0 ? `${path}?${choices}` : path);
}

export const keepScroll = () => keep("y", Math.round(scrollY));

// restoreScroll goes to where the page was left. Its panels arrive one by one, so it does that as the page grows, until the user takes over.
export function restoreScroll(signal) {
  const y = Number(kept("y")), growth = new ResizeObserver(() => scrollTo(0, y));
  scrollTo(0, y);
  if (!y) return;
  growth.observe(document.body);
  for (const event of ["wheel", "pointerdown", "keydown"]) addEventListener(event, () => growth.disconnect(), { signal });
  AbortSignal.any([signal, AbortSignal.timeout(5000)]).addEventListener("abort", () => growth.disconnect());
}
