// The live page, whose store is the server. The page moves on only once an answer is on disk.

import { $, noun, number } from "./dom.js";
import { drawFinish, openFinish, standingOfCheck } from "./finish.js";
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
  // A 403 means that a later run of the command has taken the port.
  if (!response || response.status === 403)
    throw Object.assign(Error(STOPPED), { isLasting: true });
  const text = await response.text();
  if (!response.ok) throw Error(text);
  const reply = JSON.parse(text || "{}");
  if (reply.state) $("#table").textContent = reply.state.table;
  return reply;
}

// Returns the header's words on how many photos are still wrong, and the share that is right.
function standing(state) {
  const { estimate, isLeast, undecided, read, photos, unreadable, isCalibrated, unseen } = state;
  if (undecided === 0 && read === photos) return [`Every ${noun} has an answer`, "", 1];
  if (state.spotCheck) return standingOfCheck(state.spotCheck);
  if (!isCalibrated) return ["No estimate:", "this tester gives no chances"];
  if (unseen.length) return ["No estimate yet:", `nothing is labelled ${unseen.join(", ")}`];
  if (estimate === null) return ["No estimate yet:", "label two classes or more"];
  const wrong = Math.round(estimate);
  const about = `${isLeast ? "At least" : "About"} ${number(wrong)}`;
  const count = `${wrong ? about : "Probably none"} still wrong`;
  return [count, "by the model's own count", 1 - estimate / (photos - unreadable)];
}

start({
  ask,
  standing,
  previewOf: ({ id }) => `preview/${id}`,
  originalOf: ({ id }) => `photo/${id}`,
  // This request skips the queue of `ask`, so that it never delays a key.
  alikeOf: ({ id }) => fetch(`alike/${id}`).then((reply) => reply.json()),
  finish: openFinish,
  draw: drawFinish,
});
