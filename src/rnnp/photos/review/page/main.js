// The front end: which part of the page is shown, and what each key does.

import { app, ask, classNames, exclusively, inTurn, isBusy, thumbnail } from "./app.js";
import { pickClass, zoom } from "./dialogs.js";
import { $, $$, counted, notify, noun, number, showPart } from "./dom.js";
import { confirmer, grid, openGrid, openNextClass } from "./grid.js";
import { listenTo } from "./keyboard.js";
import { DROP, NONE } from "./names.js";
import { question } from "./question.js";
import { addClass, drawHeader, drawSide } from "./side.js";

const POLL = 250; // Milliseconds.
const UNDONE = {
  edit: "the edit to the table",
  add: "the new class",
  rename: "the change to a class",
  merge: "the merge",
  draw: "the spot check",
  end: "the end of the spot check",
};

let namesAsItGoes = false;
let awaitsFirstGuesses = false; // The backbone may take some seconds to read the names.
let drawn = {}; // The state that the page shows.

async function draw() {
  const { news, isLearning, answered } = app.state;
  if (news?.text && news.step !== drawn.news?.step) notify(news.text);
  drawn = app.state;
  awaitsFirstGuesses &&= isLearning;
  if (grid.view) await grid.draw();
  if (!classNames().length && !answered && !namesAsItGoes) drawWelcome();
  else if (!grid.view) {
    if (!awaitsFirstGuesses) await question.draw();
    if (question.card) showPart("#question");
    else drawEmpty();
    // The latest answers can be changed after the last question too.
    const part = $(question.card ? "#question" : "#empty");
    if (!part.contains($("#recent"))) part.append($("#recent"));
  }
  drawHeader();
  drawSide();
  app.store.draw?.();
}

function drawWelcome() {
  const isFirst = $("#welcome").hidden;
  showPart("#welcome");
  if (isFirst) $("#welcome input").focus();
  if (!$("#glimpse *")) $("#glimpse").append(...app.state.queue.map(thumbnail));
}

function drawEmpty() {
  const { photos, read, unreadable, undecided, isLearning, spotCheck } = app.state;
  const isDone = read === photos && undecided !== null && !isLearning && unreadable < photos;
  let text = isDone ? `Every ${noun} has an answer.` : "Choosing the next question…";
  if (spotCheck) text = "The sample is checked. To go on labelling, end the check under Finish.";
  if (read < photos) text = `Reading: ${number(read)} of ${counted(photos)}…`;
  if (unreadable === photos) text = "None of the files is a readable photo. The terminal says why.";
  $("#empty p").textContent = text;
  $("#empty > button").hidden = !isDone;
  showPart("#empty");
}

// Takes back the last action, and shows the photo or the screenful that it was about.
async function undo() {
  if (question.skips.at(-1)?.step === app.state.lastAction)
    return grid.open("").then(() => question.show(question.skips.pop().card));
  const reply = await ask("undo");
  if (!reply) return;
  const { step, kind, label, cards } = reply;
  const photos = cards.map(({ id }) => id);
  const isOfAClass = label && cards.every((card) => !card.isDecided);
  if (grid.screens.has(step)) await grid.open(...grid.screens.get(step));
  else if (kind in UNDONE) {
    await (grid.view ? grid.open(grid.view, grid.text) : question.refresh(true));
    notify(`Took back ${UNDONE[kind]}.`);
  } else if (cards.length > 1 || kind.endsWith("mark"))
    await grid.open(isOfAClass ? "class" : "undone", label, { photos });
  else {
    await grid.open("");
    await (cards.length ? question.askAgain(cards[0]) : question.show());
  }
}

// Goes to the place that the address names, as after a reload or the browser's Back.
function followAddress() {
  for (const dialog of $$("dialog[open]")) dialog.close();
  const place = new URLSearchParams(location.hash.slice(1));
  const [view, text] = [place.get("view") ?? "", place.get("text") ?? ""];
  if (view === grid.view && text === grid.text) return;
  $("#search").value = text;
  return grid.open(view, text);
}

// Follows the model, the reading of the photos, any other tab, and edits to the table.
async function keepUp() {
  if (!document.hidden && !isBusy()) {
    const reply = await ask("state", { after: app.state.version });
    if (reply && app.state !== drawn && !isBusy()) await catchUp();
  }
  setTimeout(keepUp, $("#problem").hidden ? POLL : 4 * POLL);
}

// Shows a new state. That blocks the keys only while there is nothing on the screen to answer.
async function catchUp() {
  if (app.state.step !== drawn.step) await (grid.view ? grid.refresh() : question.refresh());
  if (isBusy()) return;
  const isEmpty = grid.view ? !grid.cards.length : !question.card;
  await (isEmpty ? inTurn(() => {}) : draw());
}

const answering = () => (grid.view ? grid : question);
const inQuestion = (work) => () => !$("#question").hidden && work();
const KEYS = {
  ...Object.fromEntries(
    [...Array(9).keys()].map((n) => [n + 1, inQuestion(() => question.choose(n))]),
  ),
  enter: inQuestion(() => $("#question .guess")?.click()),
  arrowright: () => (grid.view ? grid.turn(1) : question.skip()),
  arrowleft: () => grid.view && grid.turn(-1),
  escape: () => ($("#notice").hidden ? openGrid("") : notify()),
  a: () => confirmer.confirm(),
  c: () => pickClass((name, isNew) => answering().answer(name, isNew)),
  d: () => answering().answer(DROP),
  g: openNextClass,
  n: addClass,
  q: () => openGrid(""),
  s: () => app.store.finish(),
  u: () => exclusively(undo),
  x: () => answering().answer(NONE),
  z: () => {
    const card = grid.view ? ($(".tile:focus") ?? $(".tile:hover"))?.card : question.card;
    if (card) zoom(card);
  },
  "/": () => $("#search").select(),
};

for (const button of $$("[data-key]")) button.onclick = KEYS[button.dataset.key];
$("#notice button").onclick = () => notify();
$("#welcome .link").onclick = () =>
  exclusively(() => {
    namesAsItGoes = true;
  });
$("#welcome form").onsubmit = (event) => {
  event.preventDefault();
  const names = $("#welcome input").value.split(/[,，、،]/);
  exclusively(async () => {
    if (!(await ask("add", { names: names.filter((name) => name.trim()) }))) return;
    namesAsItGoes = awaitsFirstGuesses = true;
    $("#welcome input").blur();
  });
};

export async function start(store) {
  Object.assign(app, { store, draw });
  if (!(await ask("state"))) return;
  drawHeader(); // A grid takes the room that the header leaves.
  listenTo(KEYS);
  addEventListener("popstate", () => inTurn(followAddress));
  await inTurn(followAddress);
  keepUp();
}
