// A card is one question: a photo, or a burst of them, that takes one choice.

class Card {
  constructor(frames) {
    this.frames = frames.sort((a, b) => a.rank - b.rank);
    this.lead = frames[0]; // The most doubtful speaks for all.
    this.label = frames.find(({ label }) => label)?.label ?? "";
    this.labels = distinct(frames.map(({ label }) => label).filter(Boolean));
    const rivals = [...frames.map(({ suggested }) => suggested), ...this.labels];
    this.rival = rivals.find((name) => name && name !== this.label) ?? "";
    this.readable = Boolean(this.lead.preview || this.lead.text);
    const asked = this.readable ? frames.filter(({ checked }) => !checked) : [];
    this.checked = this.readable && !asked.length;
    this.unfamiliar = asked.some(({ unfamiliar }) => unfamiliar);
    const disputed = asked.length > 0 && this.labels.length > 1;
    this.flagged = disputed || this.unfamiliar || asked.some(({ flagged }) => flagged);
    this.copies = groupBy(frames, ({ id }) => id);
  }

  get choice() {
    const choice = this.frames.map((photo) => choices.get(photo)).find((one) => one !== undefined);
    return this.frames.every((photo) => choices.settled(photo) === choice) ? choice : undefined;
  }

  // Whether nobody has decided on it yet.
  get open() {
    return !this.checked && this.choice === undefined;
  }

  get changed() {
    const { choice } = this;
    return choice !== undefined && this.frames.some(({ label }) => label !== choice);
  }

  // What each button would choose. "other" has to ask.
  get offers() {
    const offers = new Map();
    if (this.readable && this.label) offers.set("keep", this.label);
    if (this.rival) offers.set("accept", this.rival);
    if (this.readable) offers.set("other", undefined).set("none", NONE);
    return offers.set("drop", DROP);
  }

  // The button that is pressed, or "".
  get action() {
    const { choice } = this;
    if (choice === undefined) return "";
    return [...this.offers].find(([, offer]) => offer === choice)?.[0] ?? "other";
  }

  // The class that the user may confirm along with many others, if there is one.
  get obvious() {
    if (!this.open || !this.readable || this.unfamiliar) return "";
    return this.label ? (this.flagged ? "" : this.label) : this.rival;
  }
}

const byRank = (a, b) => a.lead.rank - b.lead.rank;
const photosIn = (some) => sum(some, ({ frames }) => frames.length);

// Frames that people have settled differently stay apart. Exact copies never part.
function cardsOf(group) {
  const copies = groupBy(group, ({ id }) => id);
  return groupBy(copies, ([first]) => choices.settled(first)).map(
    (alike) => new Card(alike.flat()),
  );
}

let cards = groupBy(photos, ({ group }) => group)
  .flatMap(cardsOf)
  .sort(byRank);
