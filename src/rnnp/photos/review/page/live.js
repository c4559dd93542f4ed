// The live page, whose store is the server. The page moves on only once an answer is on disk.

import { $, noun, number } from "./dom.js";
import { drawFinish, openFinish } from "./finish.js";
import { start } from "./main.js";

const STOPPED =
  "rnnp label has stopped. Every answer that you saw accepted is in the table. " +
  "To go on, run the same command, and open the address that it prints.";

async function ask(action, body) {
  const request =
    action === "state"
      ? fetch(`state?after=${body.after}`)
      : fetch(action, { method: "POST", body: JSON.stringify(body) });
  const response = await request.catch(() => {});
  // After 403, a later run has taken the port.
  if (!response || response.status === 403)
    throw Object.assign(Error(STOPPED), { isLasting: true });
  const text = await response.text();
  if (!response.ok) throw Error(text);
  const reply = JSON.parse(text || "{}");
  if (reply.state) $("#table").textContent = reply.state.table;
  return reply;
}

// How many photos are probably still wrong, how sure that is, and the share that is right.
function standing({ estimate, undecided, read, photos, unreadable, isCalibrated, unseen }) {
  if (undecided === 0 && read === photos) return [`Every ${noun} has an answer`, "", 1];
  if (!isCalibrated) return ["No estimate:", "this tester gives no chances"];
  if (unseen.length) return ["No estimate yet:", `nothing is labelled ${unseen.join(", ")}`];
  if (!estimate) return ["No estimate yet:", "more classes may still turn up"];
  const [wrong, low, high] = [estimate.wrong, estimate.low, estimate.high].map(Math.round);
  const share = 1 - estimate.wrong / (photos - unreadable);
  const right = `${Math.min(99, Math.round(100 * share))}% right`;
  if (estimate.is_least && wrong)
    return [`At least ${number(wrong)} still wrong`, `· at most ${right}`, share];
  const count = wrong ? `About ${number(wrong)} still wrong` : "Probably none still wrong";
  const range = low < high ? `(likely ${number(low)} to ${number(high)}) ` : "";
  return [count, `${range}· ${right}`, share];
}

start({
  ask,
  standing,
  previewOf: ({ id }) => `preview/${id}`,
  originalOf: ({ id }) => `photo/${id}`,
  finish: openFinish,
  draw: drawFinish,
});
