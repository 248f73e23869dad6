// Shows the page that the URL names, and passes each new overview to it.
import { keepScroll, pageOf, restoreScroll, subject } from "./address.js";
import { fill } from "./dom.js";
import { showOutage, showVerdict } from "./health.js";
import { homePage } from "./home.js";
import { followOverview } from "./overview.js";
import { startTheme } from "./theme.js";
import { userPage } from "./user.js";
import { videoPage } from "./video.js";

// overview is the latest reply of /v1/overview. outage is the error that prevents newer ones, if there is one.
let page, leave, overview, outage;

const draw = () => page.draw?.(overview, outage);

function open() {
  leave?.abort();
  leave = new AbortController();
  const [kind, id] = subject();
  page = kind ? { videos: videoPage, users: userPage }[kind](leave.signal, id) : homePage(leave.signal);
  document.title = page.title;
  fill(document.querySelector("main"), page.content);
  draw();
  restoreScroll(leave.signal);
}

for (const form of document.querySelectorAll("nav form")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    keepScroll();
    const { value } = form.querySelector("input");
    location.hash = pageOf(form.dataset.page, value.trim() || value); // a pasted id often brings a space along
    form.reset();
    document.activeElement.blur();
  });
}
startTheme(document.getElementById("theme"));
history.scrollRestoration = "manual";
addEventListener("click", ({ target }) => target.closest("a") && keepScroll());
addEventListener("hashchange", open);
open();

followOverview((latest) => {
  [overview, outage] = [latest, undefined];
  showVerdict(overview.status);
  draw();
}, (error, since) => {
  outage = error;
  showOutage(error, since);
  draw();
});
