// The first page: the whole deployment.
import { flowPanels } from "./flow.js";
import { lettersPanel } from "./letters.js";
import { reindexPanel } from "./reindex.js";
import { shardsPanel } from "./shards.js";
import { stepsPanel } from "./steps.js";
import { topVideos } from "./top.js";

export function homePage(signal) {
  const { elements: e, draw } = flowPanels(), steps = stepsPanel();
  return {
    title: "Freshet",
    draw(overview, outage) {
      draw(overview, outage);
      if (overview) steps.draw(overview);
    },
    content: [
      steps.element, e.tiles, e.pipeline, e.outcomes, e.limiter, e.freshness, e.cache,
      topVideos(signal), shardsPanel(signal), lettersPanel(signal), reindexPanel(signal), e.fleet,
    ],
  };
}
