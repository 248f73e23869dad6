// The first page: the whole deployment.
import { flowPanels } from "./flow.js";
import { lettersPanel } from "./letters.js";
import { reindexPanel } from "./reindex.js";
import { shardsPanel } from "./shards.js";
import { topVideos } from "./top.js";

export function homePage(signal) {
  const { elements: e, draw } = flowPanels();
  return {
    title: "Freshet", draw,
    content: [e.tiles, e.pipeline, e.outcomes, e.limiter, e.freshness, e.cache, topVideos(signal), shardsPanel(signal), lettersPanel(signal), reindexPanel(signal), e.fleet],
  };
}
