// The static page's photos, and the cards that they make once a list of actions is applied.

import { $, distinct } from "./dom.js";
import { DROP, NONE } from "./names.js";

const OPTIONS = 9; // A question offers one class for each of the keys 1 to 9.

// static_page.py wrote this into the page. Its photos are ordered with the most doubtful first.
export const data = JSON.parse($("#data").textContent);
const previews = $("#previews").textContent.split(" ");
export const photos = data.photos.map((photo, id) => {
  const isReadable = Boolean(previews[id] || photo.text);
  const path = photo.text ? photo.name : photo.keys[0];
  return { ...photo, id, path, isReadable, preview: previews[id] };
});

// The state that the actions lead to, when those that were undone are left out.
export class Outcome {
  answers = new Map(); // By content: its label, and the step that gave it.
  rejected = new Map(); // By content: the classes that it was marked not to be.
  split = new Set(); // The groups that are decided one by one.
  renamed = new Map();
  classes = data.classes.map(([name]) => name);
  undoable = [];

  constructor(actions) {
    actions.forEach((action, index) => {
      if (action.kind === "undo") this.undoable.pop();
      else this.undoable.push({ ...action, step: index + 1 });
    });
    for (const action of this.undoable) this.#apply(action);
    // Frames that people had settled differently stay apart. Exact copies never part.
    const copies = Map.groupBy(photos, ({ content }) => content).values();
    const groups = Map.groupBy(copies, ([{ group, content, checked, label }]) =>
      JSON.stringify(this.split.has(group) ? [content] : [group, checked && label]),
    );
    this.cards = [...groups.values()].map((some) => this.#card(some.flat()));
    this.cardOf = new Map(this.cards.flatMap((card) => card.frames.map(({ id }) => [id, card])));
  }

  // Returns the current name of one of the classes that the page began with.
  now(name) {
    return this.renamed.get(name) ?? name;
  }

  // Returns the photo's label, and whether a person has decided on it, on this page or before.
  labelOf({ content, label, checked }) {
    const answer = this.answers.get(content);
    return answer ? [answer.label ?? "", true] : [this.now(label), checked];
  }

  // Adds the classes to offer to a card, the likeliest first. Only the cards on show need them.
  offering(card) {
    const { guess, label, rivals, rival, chance, isReadable } = card;
    const names = distinct([guess, label, ...rivals, this.now(rival), ...this.classes]);
    const offered = names.filter((name) => isReadable && this.classes.includes(name));
    const judged = label || rivals[0]; // The class that `chance` is about.
    const option = (name) => ({ name, chance: name === judged && guess !== NONE ? chance : null });
    return { ...card, options: offered.slice(0, OPTIONS).map(option) };
  }

  // Returns the labelled photos most like a card's, grouped by the class that each has now.
  alike({ alike = [] }) {
    const isFlagged = (id) => photos[id].flagged && this.cardOf.get(id).isOpen;
    const near = alike.map((id) => ({ ...photos[id], flagged: isFlagged(id) }));
    return Object.groupBy(near, (photo) => this.labelOf(photo)[0]);
  }

  #apply({ kind, photos: ids = [], label, names = [], old, step, isWrong }) {
    for (const { content, group } of ids.map((id) => photos[id])) {
      const others = (this.rejected.get(content) ?? []).filter((name) => name !== label);
      if (kind === "answer") this.answers.set(content, { label, step });
      if (kind === "mark") this.rejected.set(content, isWrong ? [...others, label] : others);
      if (kind === "split") this.split.add(group);
    }
    this.classes = distinct([...this.classes, ...names]);
    if (old === undefined) return;
    const now = (name) => (name === old ? label : name);
    this.classes = distinct(this.classes.map(now)).filter(Boolean);
    for (const [name] of data.classes) this.renamed.set(name, now(this.now(name)));
    for (const answer of this.answers.values()) answer.label = now(answer.label);
    // After a merge, a photo that was not of one of the two classes may well be of the other.
    const stands = (name) => kind !== "merge" || name !== label;
    for (const [key, each] of this.rejected) this.rejected.set(key, each.map(now).filter(stands));
  }

  // Makes one card for a burst. Its first frame is the most doubtful, and gives most of the facts.
  #card(members) {
    const frames = members.map((photo) => ({ ...photo, label: this.labelOf(photo)[0] }));
    const [lead] = frames;
    const isDecided = members.every((photo) => this.labelOf(photo)[1]);
    const labels = distinct(frames.map(({ label }) => label).filter(Boolean));
    const rejected = this.rejected.get(lead.content) ?? [];
    const isOpen = lead.isReadable && !isDecided;
    const unfamiliar = isOpen && frames.some((photo) => photo.unfamiliar);
    const rivals = [...frames.map(({ suggested }) => this.now(suggested)), ...labels].filter(
      (name) => name && name !== labels[0],
    );
    // A flag only asks for a look, so Enter keeps a label that is more likely right than wrong.
    const isLikely = data.calibrated && labels.length === 1 && lead.label && lead.chance >= 0.5;
    const guesses = [unfamiliar && NONE, isLikely && labels[0], ...rivals, labels[0]];
    return {
      ...lead,
      frames,
      label: labels[0] ?? (isDecided ? DROP : ""),
      guess: (isOpen && guesses.find((name) => name && !rejected.includes(name))) || "",
      isDecided,
      isOpen,
      rivals,
      rejected,
      unfamiliar,
      flagged: labels.length > 1 || frames.some((each) => each.flagged || each.unfamiliar),
      step: this.answers.get(lead.content)?.step ?? 0,
      note: distinct(frames.map(({ note }) => note).filter(Boolean)).join("; "),
      canSplit: frames.some(({ content }) => content !== lead.content),
    };
  }
}
