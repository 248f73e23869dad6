// Shows the page that the address names, and keeps the overview coming.
import { fill } from "./dom.js";
import { showSilence, showVerdict } from "./health.js";
import { homePage } from "./home.js";
import { followOverview } from "./overview.js";
import { pageOf } from "./parts.js";
import { startTheme } from "./theme.js";
import { userPage } from "./user.js";
import { videoPage } from "./video.js";

// overview is the latest one, and silence the error that has taken the place of newer ones.
let page, leave, overview, silence;

const draw = () => page.draw?.(overview, silence);

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // typed by hand, with a bare percent sign
  }
}

function open() {
  leave?.abort();
  leave = new AbortController();
  const [, kind, id] = location.hash.match(/^#\/(videos|users)\/(.+)$/) ?? [];
  page = kind ? { videos: videoPage, users: userPage }[kind](leave.signal, decode(id)) : homePage(leave.signal);
  document.title = page.title;
  fill(document.querySelector("main"), page.content);
  scrollTo(0, 0);
  draw();
}

for (const form of document.querySelectorAll("nav form")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = pageOf(form.dataset.page, form.querySelector("input").value);
    form.reset();
    document.activeElement.blur();
  });
}
startTheme(document.getElementById("theme"));
addEventListener("hashchange", open);
open();

followOverview((latest) => {
  [overview, silence] = [latest, undefined];
  showVerdict(overview.status);
  draw();
}, (error, since) => {
  showSilence(silence = error, since);
  draw();
});
