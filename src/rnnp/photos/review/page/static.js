// The static page, whose store lives in the page. It does what server.py does, with no model.

import { data, Outcome, photos } from "./cards.js";
import { $, counted, notify, noun, number, sum, summaryOf } from "./dom.js";
import { start } from "./main.js";
import { DROP, fold, NONE } from "./names.js";
import { save } from "./saving.js";

// The browser keeps the actions under a hash of the page's content, so no other page reads them.
const KEY = `rnnp-review-4/${data.id}`;
const [QUESTIONS, RECENT, PAIRS] = [4, 12, 6]; // The page shows this many of each.

let actions = [];
let outcome = new Outcome(actions);
let stored = null; // The text that the browser last held.
let version = 0;
const skipped = new Set(); // The skipped photos come back in this order.

// Loads any actions that another tab has stored, and then adds and stores these.
function record(...more) {
  const before = actions;
  try {
    const text = localStorage.getItem(KEY);
    if (text !== stored) actions = JSON.parse(text) ?? [];
    stored = text;
    if (more.length) localStorage.setItem(KEY, JSON.stringify([...actions, ...more]));
    stored = localStorage.getItem(KEY);
  } catch {
    if (more.length) notify("This browser won't keep your answers: save the table before you go.");
  }
  if (more.length) actions = [...actions, ...more];
  if (actions !== before) [outcome, version] = [new Outcome(actions), version + 1];
}

const where = (test) => outcome.cards.filter(test);
const sizeOf = (cards) => sum(cards, ({ frames }) => frames.length);
const cardsOf = (ids) => [...new Set(ids.map((id) => outcome.cardOf.get(id)))];
const idsOf = (cards) => cards.flatMap(({ frames }) => frames.map(({ id }) => id));
const offering = (cards) => cards.map((card) => outcome.offering(card));
const isDoubtful = (card) => card.flagged && photos[card.id].label && !card.checked;

// Returns the class in whose grid a card can be confirmed. A flagged label is in no grid.
function proposal({ isOpen, label, guess, flagged, rejected }) {
  return isOpen && !(label && (flagged || rejected.includes(label))) && (label || guess);
}

// Returns the side bar's lists, which include the most confused pairs of classes.
function views() {
  const confused = where((card) => card.isOpen && card.flagged && card.label && card.rivals[0]);
  const pairs = Map.groupBy(confused, ({ label, rivals }) =>
    [label, rivals[0]]
      .sort()
      .map((name) => `\u2068${name}\u2069`)
      .join(" ⇄ "),
  );
  const lists = [
    ["doubtful", "Doubtful", where((card) => card.isReadable && isDoubtful(card))],
    ["unlabelled", "No label", where((card) => card.isOpen && !card.label)],
    ["unreadable", "Unreadable", where((card) => !card.isReadable)],
    ...[...pairs]
      .sort((a, b) => sizeOf(b[1]) - sizeOf(a[1]))
      .slice(0, PAIRS)
      .map(([title, cards]) => [title, title, cards]),
  ];
  return new Map(lists.map(([view, title, cards]) => [view, { title, cards }]));
}

const answered = () => where(({ step }) => step).sort((a, b) => b.step - a.step);

function state() {
  const open = where((card) => card.isOpen);
  // A photo that was marked as wrong comes first, and one that was skipped comes last.
  const fresh = open.filter(({ id }) => !skipped.has(id));
  const marked = fresh.filter(({ rejected }) => rejected.length);
  const queue = new Set([...marked, ...fresh, ...cardsOf([...skipped]).filter((c) => c.isOpen)]);
  const proposed = Map.groupBy(open, proposal);
  const labelled = Map.groupBy(photos, (photo) => outcome.labelOf(photo)[0]);
  const typical = Map.groupBy(data.classes, ([name]) => outcome.now(name));
  const classes = [...outcome.classes, NONE].map((name) => ({
    name,
    labelled: labelled.get(name)?.length ?? 0,
    undecided: proposed.get(name)?.length ?? 0,
    guessed: sizeOf(proposed.get(name)?.filter(({ label }) => !label) ?? []),
    typical: (typical.get(name)?.[0][1].map((id) => photos[id]) ?? labelled.get(name) ?? []).filter(
      (photo) => [name, ""].includes(outcome.labelOf(photo)[0]),
    ),
  }));
  return {
    version,
    step: actions.length,
    photos: photos.length,
    read: photos.length,
    unreadable: sum(photos, ({ isReadable }) => !isReadable),
    answered: sizeOf(answered()),
    undecided: sizeOf(open),
    isCalibrated: data.calibrated,
    isLearning: false,
    canUndo: outcome.undoable.length > 0,
    lastAction: outcome.undoable.at(-1)?.step ?? 0,
    classes,
    views: [...views()]
      .map(([view, { title, cards }]) => ({ view, title, count: sizeOf(cards) }))
      .filter(({ count }) => count),
    queue: offering([...queue].slice(0, QUESTIONS)),
    recent: offering(answered().slice(0, RECENT)),
  };
}

const ACTIONS = {
  state() {},
  cards: (body) => ({ cards: offering(cardsOf(body.photos)) }),
  mark: (body) => record({ ...body, kind: "mark", photos: idsOf(cardsOf(body.photos)) }),
  split: (body) => record({ ...body, kind: "split" }),
  add: ({ names }) => record({ kind: "add", names }),

  listing({ view, text, start, count }) {
    const wanted = fold(text);
    const matches = (photo) => fold(`${photo.name} ${photo.text ?? ""}`).includes(wanted);
    const lists = {
      answered,
      class: () => where((card) => proposal(card) === text).reverse(),
      labelled: () => where(({ frames }) => frames.some(({ label }) => label === text)),
      search: () => where(({ frames }) => frames.some(matches)),
    };
    const cards = lists[view]?.() ?? views().get(view)?.cards ?? [];
    return { total: cards.length, cards: offering(cards.slice(start, start + count)) };
  },

  answer({ photos: ids, steps, label, isNew }) {
    if (!isNew && ![DROP, NONE, ...outcome.classes].includes(label))
      throw Error(`${label} is no longer a class: choose again.`);
    const cards = ids.map((id) => outcome.cardOf.get(id));
    const kept = cards.filter(
      (card, n) => ![0, steps[n]].includes(card.step) && card.label !== label,
    );
    const photos = idsOf(cards.filter((card) => !kept.includes(card)));
    if (photos.length) record({ kind: "answer", photos, label, names: isNew ? [label] : [] });
    return { kept };
  },

  skip({ photos: [id] }) {
    skipped.delete(id);
    skipped.add(id);
  },

  rename({ old, new: label }) {
    if (data.modelClasses.includes(old))
      throw Error(`The class ${old} comes from a fitted model, which this page can't change.`);
    if (!label && data.unseen.some(([, name]) => outcome.now(name) === old))
      throw Error(`${old} is the label of some ${noun}s: merge it into another class.`);
    record({ kind: outcome.classes.includes(label) ? "merge" : "rename", old, label });
  },

  undo() {
    if (!outcome.undoable.length) throw Error("There is nothing to undo.");
    const { photos = [], ...action } = outcome.undoable.at(-1);
    record({ kind: "undo" });
    return { ...action, cards: offering(cardsOf(photos)) };
  },
};

async function ask(action, body) {
  record();
  if (body.after === version) return {};
  return { ...ACTIONS[action](body), state: state() };
}

// Says how many doubtful labels have been reviewed, and how many wrong ones are probably left.
function standing() {
  const asked = where((card) => card.isReadable && (data.predicted || isDoubtful(card)));
  const [done, total] = [asked.filter((card) => card.isDecided), asked].map(sizeOf);
  const words = data.predicted ? `${noun}s decided` : "doubtful reviewed";
  const count = total ? `${number(done)} of ${number(total)} ${words}` : "No label is flagged";
  const open = where((card) => card.isOpen && card.label).flatMap(({ frames }) => frames);
  const wrong = Math.round(sum(open, ({ label, chance }) => (label ? 1 - (chance ?? 1) : 0)));
  let left = `· ${data.isLeast ? "at least" : "about"} ${counted(wrong, "wrong label")} left`;
  if (!wrong) left = "· probably no wrong label left";
  if (!data.calibrated) left = "· this tester gives no chances to count by";
  return [count, open.length ? left : "", total ? done / total : 1];
}

// Returns the rows to save. A guess is never a label, so a prediction's page saves only decisions.
// An audit's also saves the labels that it has no room to show, so that its table is complete.
function tableRows() {
  const unseen = data.unseen.map(([keys, label, checked, flagged]) => ({
    keys,
    label,
    checked,
    flagged,
  }));
  return [...photos, ...unseen].flatMap((photo) => {
    const [label, checked] = outcome.labelOf(photo);
    const flagged =
      !checked && (photo.flagged || outcome.rejected.get(photo.content)?.includes(label));
    return data.predicted && !checked ? [] : [{ keys: photo.keys, label, checked, flagged }];
  });
}

$("#summary div").append(...summaryOf(data.summary));
$("#reset").onclick = () => {
  if (!confirm("Forget every answer given on this page?")) return;
  record(...outcome.undoable.map(() => ({ kind: "undo" })));
  location.reload();
};

start({
  ask,
  standing,
  previewOf: ({ preview }) => preview && `data:image/webp;base64,${preview}`,
  originalOf: ({ url }) => url,
  alikeOf: async (card) => outcome.alike(card),
  finish: () => save(tableRows()),
});
