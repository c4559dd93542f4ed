// One screenful of photos: a class's guesses to confirm, its labels, the answers, or a search.
// Its tiles stay in their places until the user turns the page, whatever the model learns meanwhile.

import {
  answer,
  app,
  ask,
  classCalled,
  exclusively,
  framesOf,
  inTurn,
  isBusy,
  thumbnail,
} from "./app.js";
import { zoom } from "./dialogs.js";
import { $, $$, counted, make, notify, noun, number, percent, showPart, toneOf } from "./dom.js";
import { Confirmer } from "./guards.js";
import { inWords, NONE, named, suggestion } from "./names.js";

const TILE = { width: 168, narrowWidth: 104, caption: 30, gap: 8 };
const TITLES = {
  search: "Search results",
  answered: "Your answers, the latest first",
  undone: "The answers that you took back",
};

export const grid = {
  view: "", // A view that messages.py's `listing` knows, or "" while questions are shown.
  text: "",
  start: 0,
  total: 0,
  cards: [],
  selected: new Set(), // The ids of the tiles that were clicked.
  screens: new Map(), // The screenful on which each action was taken, by the action's step.

  // Sizes the tiles to fill the window, and returns how many fit.
  measure() {
    const box = $("#tiles").getBoundingClientRect();
    const least = box.width < 600 && noun === "photo" ? TILE.narrowWidth : TILE.width;
    const columns = Math.max(1, Math.floor((box.width + TILE.gap) / (least + TILE.gap)));
    const height = $("#bar").getBoundingClientRect().top - box.top - 4;
    const rows = Math.max(1, Math.round(height / (0.8 * least + TILE.caption + TILE.gap)));
    const each = Math.max(least / 2, Math.floor(height / rows) - TILE.gap);
    $("#tiles").style = `--columns: ${columns}; --height: ${each}px`;
    return columns * rows;
  },

  // Goes to a view, which Back can return from. It shows `photos`, or else what the store lists.
  async open(view, text = "", { start = 0, photos, total = photos?.length } = {}) {
    const place = `#${new URLSearchParams(view ? { view, text } : {})}`;
    const isSame = place === (location.hash || "#") || (view === "search" && this.view === view);
    history[isSame ? "replaceState" : "pushState"](isSame ? history.state : true, "", place);
    Object.assign(this, {
      view,
      text,
      start,
      cards: [],
      selected: new Set(),
      lastClicked: undefined,
    });
    if (view !== "search") $("#search").value = "";
    scrollTo(0, 0);
    if (!view) return;
    $("#tiles").replaceChildren();
    this.drawFrame();
    const count = this.measure();
    const reply = await (photos
      ? ask("cards", { photos })
      : ask("listing", { view, text, start, count }));
    if (!reply) return;
    // The tiles come all at once, so that the number to confirm doesn't creep up.
    await Promise.allSettled(reply.cards.map((card) => thumbnail(card).decode?.()));
    if (start && !reply.cards.length) return this.open(view, text);
    Object.assign(this, { cards: reply.cards, total: reply.total ?? total });
    this.selected = new Set(this.cards.filter(isMarked).map(({ id }) => id));
    this.drawTiles();
    confirmer.rest();
  },

  turn(direction) {
    const left = this.view === "class" ? this.cards.filter(isOpen) : this.cards;
    const start = Math.max(0, this.start + (direction > 0 ? left.length : -this.measure()));
    if (!$(direction > 0 ? "#forward" : "#back").disabled)
      exclusively(() => this.open(this.view, this.text, { start }));
  },

  // Shows the latest answers on the same tiles. A tile whose answer has changed is deselected.
  async refresh() {
    const reply = await ask("cards", { photos: this.cards.map(({ id }) => id) });
    this.cards = this.cards.map((old) => {
      const card = reply?.cards.find(({ id }) => id === old.id) ?? old;
      if (card.step !== old.step) this.selected.delete(card.id);
      if (isMarked(card)) this.selected.add(card.id);
      return card.isDecided || !old.guess
        ? card
        : { ...card, guess: old.guess, options: old.options };
    });
    this.drawTiles();
  },

  // Selects a tile, or with Shift all since the last click. Among guesses, that marks them wrong.
  toggle(position, isRange) {
    const isOn = !this.selected.has(this.cards[position].id);
    const ends = [position, isRange ? (this.lastClicked ?? position) : position];
    const cards = this.cards.slice(Math.min(...ends), Math.max(...ends) + 1);
    this.lastClicked = position;
    for (const { id } of cards) this.selected[isOn ? "add" : "delete"](id);
    const guesses = this.view === "class" ? cards.filter((card) => !card.isDecided) : [];
    const body = { photos: guesses.map(({ id }) => id), label: this.text, isWrong: isOn };
    // The mark shows at once, and no click is lost while it is being saved.
    if (guesses.length) this.remembering(ask("mark", body)).then(() => isBusy() || app.draw());
    this.drawFrame();
  },

  // Notes the screenful on which a request was made, so that Undo can show it again.
  async remembering(request) {
    const { view, text, start, total, cards } = this;
    const reply = await request;
    const photos = cards.map(({ id }) => id);
    if (reply) this.screens.set(reply.state.step, [view, text, { start, total, photos }]);
    if (reply?.kept?.length) {
      const kept = reply.kept.map(({ name, label }) => `${name} (${inWords(label)})`).join(", ");
      notify(`Another tab, or the table, has answered these, and they keep that answer: ${kept}`);
    }
    return reply;
  },

  // Gives every selected tile one answer.
  answer(label, isNew) {
    const cards = this.cards.filter(({ id }) => this.selected.has(id));
    if (!cards.length) return notify(`Click the ${noun}s that should get this answer.`);
    exclusively(
      async () => (await this.remembering(answer(cards, label, isNew))) && this.refresh(),
    );
  },

  // Keeps up with the state. An empty grid is filled again if its class has gained photos.
  async draw() {
    const { view, text, cards } = this;
    const isOfAClass = view === "class" || view === "labelled";
    if (isOfAClass && !classCalled(text)) return this.open("");
    if (view === "class" && !cards.length && classCalled(text).undecided)
      await this.open(view, text);
    this.drawFrame();
  },

  drawTiles() {
    $("#tiles").replaceChildren(...this.cards.map(tile));
    this.drawFrame();
  },

  drawFrame() {
    const { view, text, start, cards, total, selected } = this;
    const isOfAClass = view === "class" || view === "labelled";
    showPart("#sheet");
    const title = TITLES[view] ?? app.state.views?.find((each) => each.view === view)?.title;
    $("#heading h2").replaceChildren(named(isOfAClass ? text : (title ?? "")));
    $("#tabs").hidden = !isOfAClass;
    $("#rename").hidden = !isOfAClass || text === NONE;
    $("#remove").hidden = $("#rename").hidden || classCalled(text)?.labelled > 0;
    $("#unconfirmed").ariaPressed = view === "class";
    $("#labelled").ariaPressed = view === "labelled";
    $("#confirm").hidden = view !== "class";
    $("#back").disabled = !start;
    $("#forward").disabled = start + cards.length >= total;
    for (const each of $$(".tile")) each.ariaPressed = selected.has(each.card.id);
    for (const button of $$("#choices button")) button.disabled = !selected.size;
    const range = `${number(start + 1)} to ${number(start + cards.length)} of ${number(total)}.`;
    const hint = view === "class" ? "Click any that is wrong." : "Click any to change them.";
    const status = selected.size ? `${counted(selected.size)} selected.` : `${range} ${hint}`;
    $("#bar p").textContent = cards.length ? status : "";
    $("#finished").hidden = cards.length > 0;
    $("#finished p").textContent = this.whyEmpty();
    const next = nextClass();
    $("#finished button").hidden = view !== "class";
    $("#finished span").replaceChildren(...(next ? ["Next: ", named(next)] : ["Questions"]));
    confirmer.offer();
  },

  whyEmpty() {
    const { read, photos } = app.state;
    if (this.view === "search") return `Nothing matches${read < photos ? ", so far" : ""}.`;
    if (this.view === "class") return `No ${noun} of this class is left to confirm.`;
    return `There is no ${noun} here.`;
  },
};

const isMarked = (card) =>
  grid.view === "class" && !card.isDecided && card.rejected.includes(grid.text);
const isOpen = (card) =>
  !card.isDecided && !grid.selected.has(card.id) && ["", grid.text].includes(card.label);

function tile(card, position) {
  // In a class's grid, a tile names the class that Confirm would give it.
  const guess = grid.view === "class" ? !card.label && grid.text : card.guess;
  const rival = guess !== card.label && guess;
  const words = card.isDecided ? ["✓ ", named(card.label)] : suggestion(card.label, rival);
  const said = card.label || guess;
  const chance = said === NONE ? card.none : card.options.find(({ name }) => name === said)?.chance;
  const hasBadge = chance && !card.isDecided && app.state.isCalibrated;
  const badge = hasBadge && make("span", { className: "badge" }, percent(chance));
  if (badge) badge.dataset.tone = toneOf(chance);
  const className = card.isDecided ? "tile decided" : "tile";
  const onclick = ({ shiftKey }) => grid.toggle(position, shiftKey);
  // A burst's tile shows every frame, since confirming it confirms them all.
  const style = `--across: ${Math.ceil(Math.sqrt(framesOf(card).length))}`;
  const photo = make("span", { className: "photo", style }, ...framesOf(card).map(thumbnail));
  const caption = make("span", { className: "outcome" }, make("span", {}, ...words), badge);
  const enlarge = { className: "enlarge", title: "Enlarge", onclick: () => zoom(card) };
  const button = make(
    "button",
    { card, className, onclick, title: card.note ?? "" },
    photo,
    caption,
  );
  return make("div", {}, button, make("button", enlarge, "+"));
}

export const confirmer = new Confirmer(
  () => (grid.view === "class" ? $$(".tile").filter(({ card }) => isOpen(card)) : []),
  (tiles) =>
    exclusively(async () => {
      const { text, start } = grid;
      const cards = tiles.map(({ card }) => card);
      if (await grid.remembering(answer(cards, text))) await grid.open("class", text, { start });
    }),
);

export const openGrid = (view, text) => inTurn(() => grid.open(view, text));

// Returns the next class that has photos to confirm, if there is one.
function nextClass() {
  const { classes } = app.state;
  const from = grid.view === "class" ? classes.findIndex(({ name }) => name === grid.text) + 1 : 0;
  return [...classes.slice(from), ...classes.slice(0, from)].find((each) => each.undecided)?.name;
}

export function openNextClass() {
  const name = nextClass() ?? (!grid.view && app.state.classes[0].name);
  exclusively(() => (name ? grid.open("class", name) : grid.open("")));
}

$("#back").onclick = () => grid.turn(-1);
$("#forward").onclick = () => grid.turn(1);
$("#unconfirmed").onclick = () => openGrid("class", grid.text);
$("#labelled").onclick = () => openGrid("labelled", grid.text);
$("#finished button").onclick = openNextClass;
