// Keeps the overview coming, and notices when it stops.
import { get, poll } from "./api.js";

// A process answers at once from its latest reading, so a wait of slowAfter means that it is frozen or cut off.
// It reads the backends at least every 10 s and gives them a few seconds, so one reading never lasts stuckAfter.
const slowAfter = 3000, stuckAfter = 30_000;

// followOverview calls live with each overview, and silent with an error and the time of the last new one.
export function followOverview(live, silent) {
  let reading, since;
  poll(new AbortController().signal, 1000, async () => {
    const timer = since && setTimeout(() => silent(new Error("Freshet does not answer"), since), slowAfter);
    try {
      const overview = await get("overview");
      if (overview.at !== reading) [reading, since] = [overview.at, new Date()];
      if (Date.now() - since < stuckAfter) live(overview);
      else silent(new Error("Freshet answers, but has stopped reading its backends"), since);
    } catch (error) {
      if (error.status === undefined) reportError(error);
      silent(error, since);
    } finally {
      clearTimeout(timer);
    }
  });
}
