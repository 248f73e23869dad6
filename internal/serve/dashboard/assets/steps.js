// The panel that tells a new deployment's operator what to do next. It goes once there are videos and events.
import { h } from "./dom.js";
import { badge, code, Panel, quiet } from "./parts.js";

const step = (done, title, ...how) => h("li", {}, h("strong", {}, title), " ", done ? badge("good", "done") : quiet(how));

export function stepsPanel() {
  const panel = new Panel("steps", "Next steps", "");
  panel.element.hidden = true;
  return {
    element: panel.element,
    draw({ status: { backends: up, stats, events } }) {
      const [hasVideos, hasEvents] = [stats.videos !== 0, events.received > 0 || events.read > 0];
      panel.element.hidden = !up.kafka || !up.redis || (hasVideos && hasEvents);
      panel.show(
        h("ol", {},
          step(hasVideos, "Load videos.", "Run ", code("freshet import videos FILE"), ", post them to ", code("/v1/videos"), ", or set ", code("mysql.dsn"), "."),
          step(hasEvents, "Send events.", "Run ", code("freshet import events FILE"), ", post them to ", code("/v1/events"), ", or set ", code("events.topics"), ".")),
        quiet(code("freshet init"), " writes the settings for your own Kafka and MySQL, and ", code("freshet demo"), " shows this page with generated traffic."));
    },
  };
}
