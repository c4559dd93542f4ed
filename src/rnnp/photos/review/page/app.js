// What the parts of the front end share: the store, its latest state, and the way to ask it.
//
// A store is `live.js` or `static.js`. Its `ask(action, body)` takes the actions of server.py and
// replies as messages.py does, or throws an error whose message is meant for the user.

import { $, make, notify } from "./dom.js";
import { NONE } from "./names.js";

export const app = { store: undefined, state: undefined, draw: undefined };

let lastRequest = Promise.resolve();

// Returns the reply, or nothing after telling the user why there is none. Requests keep their order.
export function ask(action, body = {}, onRefusal = notify) {
  lastRequest = lastRequest.then(async () => {
    try {
      const reply = await app.store.ask(action, body);
      app.state = reply.state ?? app.state;
      showProblem(app.state.problem);
      return reply;
    } catch (error) {
      (error.isLasting ? showProblem : onRefusal)(error.message);
    }
  });
  return lastRequest;
}

function showProblem(text) {
  Object.assign($("#problem"), { textContent: text, hidden: !text });
}

export const isBusy = () => $("main").ariaBusy === "true";
let lastWork = Promise.resolve();

// Does some work once the work before it is over, and draws the result.
export function inTurn(work) {
  $("main").ariaBusy = true;
  const turn = lastWork
    .then(work)
    .then(app.draw)
    .catch(reportError)
    .then(() => {
      $("main").ariaBusy = turn !== lastWork;
    });
  lastWork = turn;
  return turn;
}

// Does one thing that the user asked for. A key that comes meanwhile is ignored, since it would
// answer a photo that is not yet on the screen.
export function exclusively(work) {
  if (isBusy() || !app.state) return;
  notify();
  return inTurn(work);
}

export const classNames = () =>
  app.state.classes.map(({ name }) => name).filter((name) => name !== NONE);
export const classCalled = (name) => app.state.classes.find((each) => each.name === name);

// A card is one photo, or on the static page a burst of them that takes one answer.
export const framesOf = (card) => card.frames ?? [card];

// A row of a feature file shows its text in place of a picture.
export function thumbnail(photo) {
  const { name, text } = photo;
  const src = !text && app.store.previewOf(photo);
  if (!src) return make("q", { photo, dir: "auto", title: name }, text ?? `Unreadable: ${name}`);
  return make("img", { photo, src, alt: name, title: name, draggable: false });
}

// Gives the cards a label. Those that were answered elsewhere meanwhile keep that answer.
export function answer(cards, label, isNew = false) {
  const [photos, steps] = [cards.map(({ id }) => id), cards.map(({ step }) => step)];
  return ask("answer", { photos, steps, label, isNew });
}
