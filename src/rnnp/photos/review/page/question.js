// The question: one photo, and the answers to choose from. Once shown, the answers never move.

import { answer, app, ask, classCalled, classNames, exclusively, thumbnail } from "./app.js";
import { sharpened, zoom } from "./dialogs.js";
import { $, $$, make, notify, percent, redraw } from "./dom.js";
import { inWords, NONE, named } from "./names.js";

export const question = {
  card: undefined, // The photo on the screen.
  asked: new Map(), // By photo, its card as it was before the user answered.
  skips: [], // Each skipped card, and the step of the action before it.

  // Shows `card`, or else the most useful question.
  async show(card = app.state.queue[0]) {
    this.card = card;
    if (!card) return;
    const image = sharpened(card);
    await image.decode?.().catch(() => {});
    $("#picture").replaceChildren(image);
    $("#name").textContent = card.name;
    $("#burst").hidden = !(card.frames?.length > 1);
    $("#burst div").replaceChildren(...(card.frames ?? []).map(frame));
    $("#burst button").hidden = !card.canSplit;
    $("#options").replaceChildren(...card.options.map((each, rank) => optionRow(card, each, rank)));
    $("#none").classList.toggle("guess", card.guess === NONE);
    $("#none small").textContent = card.none >= 0.05 ? percent(card.none) : "";
    drawRemark(card);
    drawExamples(card);
  },

  // Shows a photo again after an undo. The model has no guess for a photo that it last saw
  // answered, so the page offers what it offered before.
  askAgain(card) {
    const before = !card.isDecided && this.asked.get(card.id);
    const isValid = before && before.label === card.label && offersOnlyClasses(before);
    return this.show(isValid ? { ...before, step: card.step } : card);
  },

  // Keeps up with the state, without changing a question that still stands.
  async draw() {
    if (!this.card) await this.show();
    const { queue, recent, isLearning } = app.state;
    const next = queue.filter(({ id }) => id !== this.card?.id);
    // Preload the coming photos. Only the next is loaded large, and not while that would slow a fit.
    this.preloaded = next.map((card, n) => (n || isLearning ? thumbnail : sharpened)(card));
    const answers = recent.map(({ id, label, step }) => [id, label, step]);
    redraw($("#recent"), answers, () => recent.map(recentTile));
  },

  // Catches up with what was changed elsewhere. The keys keep their meaning unless `isForced`, or
  // a class has gone.
  async refresh(isForced = false) {
    const [card] = (this.card && (await ask("cards", { photos: [this.card.id] }))?.cards) ?? [];
    if (!card || card.id !== this.card?.id) return;
    if (isForced || !offersOnlyClasses(this.card)) await this.show(card);
    else drawRemark(card);
  },

  // Sends a request about the photo on the screen, and moves on if the store accepts it.
  settle(request) {
    const { card } = this;
    if (!card || $("#question").hidden) return;
    return exclusively(async () => {
      const reply = await request(card);
      if (!reply) return (await ask("state")) && this.refresh();
      const [kept] = reply.kept ?? [];
      if (kept) {
        const said = `Another tab, or the table, has answered this: ${inWords(kept.label)}.`;
        notify(`${said} Answer again to replace that, or skip to keep it.`);
        card.step = kept.step;
        return drawRemark(kept);
      }
      if (!card.isDecided) this.asked.set(card.id, card);
      this.card = undefined;
    });
  },

  answer(label, isNew) {
    return this.settle((card) => answer([card], label, isNew));
  },

  choose(rank) {
    const option = this.card?.options[rank];
    if (option) this.answer(option.name);
  },

  skip() {
    this.settle((card) => {
      this.skips.push({ card, step: app.state.lastAction });
      return ask("skip", { photos: [card.id] });
    });
  },
};

const offersOnlyClasses = (card) => card.options.every(({ name }) => classNames().includes(name));

function drawRemark(card) {
  const [text, tone] = remarkOn(card);
  const textContent = [text, card.note].filter(Boolean).join(" · ");
  Object.assign($("#remark"), { textContent, hidden: !textContent }).dataset.tone = tone;
}

function remarkOn({ label, guess, isDecided }) {
  if (isDecided) return [`answered: ${inWords(label)}`, "good"];
  if (guess === NONE && label !== NONE) return ["may fit no class", "bad"];
  if (!label) return ["", ""];
  return guess && guess !== label ? ["its label looks wrong", "bad"] : ["check its label", "doubt"];
}

const frame = (photo) => make("span", {}, thumbnail(photo), photo.label && named(photo.label));

// Shows beside each class its labelled photos that are most like the card's, or else typical ones.
async function drawExamples(card) {
  const places = $$("#options div");
  const alike = new Map(Object.entries(await app.store.alikeOf(card).catch(() => ({}))));
  const isAnother = ({ id, group }) => id !== card.id && (!group || group !== card.group);
  card.options.forEach(({ name }, rank) => {
    const nearest = alike.get(name)?.filter(isAnother) ?? [];
    const shown = nearest.length ? nearest : (classCalled(name)?.typical ?? []).filter(isAnother);
    places[rank].replaceChildren(...shown.slice(0, 3).map(example));
    places[rank].className = nearest.length ? "alike" : "typical";
  });
}

function example(photo) {
  const className = photo.flagged ? "flagged" : "";
  return Object.assign(thumbnail(photo), { className, title: photo.text ?? photo.name });
}

function optionRow(card, { name, chance }, rank) {
  const tag = name === card.label ? (card.isDecided ? "your answer" : "its label") : "";
  const share = !card.isDecided && chance && app.state.isCalibrated ? percent(chance) : "";
  const row = make(
    "button",
    { onclick: () => question.answer(name), className: name === card.guess ? "guess" : "" },
    make("kbd", {}, rank + 1),
    make("span", {}, named(name), make("small", {}, [share, tag].filter(Boolean).join(" · "))),
    make("div"),
  );
  row.style.setProperty("--chance", share ? chance : 0);
  return row;
}

function recentTile(card) {
  const onclick = () => exclusively(() => question.show(card));
  const title = "Change this answer";
  return make("button", { onclick, title }, thumbnail(card), named(card.label));
}

$("#question figure").onclick = ({ target }) => target.photo && zoom(target.photo);
$("#burst button").onclick = () => question.settle(({ id }) => ask("split", { photos: [id] }));
$("#skip").onclick = () => question.skip();
