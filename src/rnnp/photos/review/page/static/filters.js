// Which cards are listed, and the counts that stand around them.

const PAIRS_SHOWN = 6;
const OFFERED_AT_ONCE = 20;

// Photos that aren't flagged, but that the user has asked to see next.
const offered = new Set((kept.get("offered") ?? []).map((rank) => photos[rank]));

function offer(some) {
  for (const { lead } of some) offered.add(lead);
  kept.set(
    "offered",
    [...offered].map(({ rank }) => rank),
  );
}

const labelled = (card) => card.readable && card.label !== "";
const VIEWS = predicted
  ? {
      open: ["To label", (card) => card.readable && card.open],
      unfamiliar: ["Fit no class", (card) => card.unfamiliar],
      changed: ["Decided", (card) => !card.open],
      unreadable: ["Unreadable", (card) => !card.readable],
      all: ["All", () => true],
    }
  : {
      doubtful: ["Doubtful", (card) => labelled(card) && (card.flagged || offered.has(card.lead))],
      unfamiliar: ["Fit no class", (card) => card.unfamiliar],
      unlabelled: ["No label", (card) => card.readable && !card.label],
      unreadable: ["Unreadable", (card) => !card.readable],
      changed: ["Changed", (card) => card.changed],
      all: ["All", () => true],
    };
const [MAIN_VIEW] = Object.keys(VIEWS);
const NO_FILTER = { name: "", pair: null, text: "" };
const filter = { view: MAIN_VIEW, ...NO_FILTER };
const inView = (view) => VIEWS[view][1];

function holding(text) {
  const folded = fold(text);
  return (card) =>
    card.frames.some((photo) => (photo.folded ??= fold(`${photo.name} ${photo.text ?? ""}`)).includes(folded));
}

// The cards that pass the filters by class and by file name.
function narrowed() {
  const { name, pair } = filter;
  const hasTheName = holding(filter.text);
  return cards.filter(
    (card) =>
      (!name ||
        (card.label ? card.labels.includes(name) : card.rival === name) ||
        card.choice === name) &&
      (!pair || (pair.includes(card.label) && pair.includes(card.rival))) &&
      (!filter.text || hasTheName(card)),
  );
}

// Lists the cards anew, and goes to `start`, or else to the first that is still open.
function refilter(changes = {}, { start, focus = true } = {}) {
  Object.assign(filter, changes);
  if ($("#search").value !== filter.text) $("#search").value = filter.text;
  const passing = narrowed().filter(inView(filter.view));
  const position = passing.findIndex((card) => (start ? card === start : card.open));
  // Far into a review, drawing all that lies behind would take long.
  const behind = Math.max(0, position - CARDS_AT_ONCE);
  Object.assign($("#earlier"), {
    hidden: !behind,
    textContent: `Show earlier ${noun}s (${number(photosIn(passing.slice(0, behind)))})`,
    onclick: () => refilter({}, { start: passing[behind - 1] }),
  });
  if (!start) scrollTo(0, 0);
  list.show(passing.slice(behind));
  recount();
  list.select(position - behind, { focus, scroll: Boolean(start) || position > 0 });
}

function recount() {
  const passing = narrowed();
  for (const button of $("#views").children) {
    const { view } = button.dataset;
    const count = photosIn(passing.filter(inView(view)));
    button.ariaPressed = view === filter.view;
    button.hidden = !count && ![MAIN_VIEW, "changed", "all", filter.view].includes(view);
    $("b", button).textContent = number(count);
  }
  for (const button of $("#pairs").children) button.ariaPressed = button.pair === filter.pair;
  $("#class bdi").textContent = filter.name || "Every class";
  $("#class").classList.toggle("active", filter.name !== "");

  const asked = cards.filter(predicted ? (card) => card.readable : inView(MAIN_VIEW));
  const [done, total] = [asked.filter((card) => !card.open), asked].map(photosIn);
  const words = predicted ? `${noun}s decided` : `doubtful ${noun}s reviewed`;
  $("#status").textContent = total
    ? `${number(done)} of ${number(total)} ${words}`
    : "No label is flagged";
  Object.assign($("#progress"), { max: total || 1, value: total ? done : 1 });
  drawEnd(passing);
}

// The end of the list says what is left to do, and leads there.
function drawEnd(passing) {
  const open = passing.filter((card) => card.open);
  const left = predicted ? undecided(open) : wrongLabelsLeft(open);
  $("#end p").textContent = list.cards.length ? left : `${whyEmpty()} ${left}`.trim();
  const next = filter.view === "doubtful" ? nextDoubtful(passing) : [];
  $("#more").hidden = !next.length;
  $("#more span").textContent =
    `Review the next ${next.length > 1 ? `${next.length} ` : ""}most doubtful`;
  const waiting = ["unlabelled", "unreadable"].filter(
    (view) => !predicted && view !== filter.view && open.some(inView(view)),
  );
  const showAll = () => refilter({ ...NO_FILTER, view: "all", text: filter.text });
  $("#elsewhere").replaceChildren(
    ...(hiddenMatches() ? [make("button", { onclick: showAll }, "Clear the filters")] : []),
    ...waiting.map((view) => {
      const files = counted(photosIn(open.filter(inView(view))), `${view} file`);
      return make("button", { onclick: () => refilter({ view }) }, `See ${files}`);
    }),
  );
}

// How many photos have the name that was searched for, if the filters hide every one of them.
function hiddenMatches() {
  return filter.text && !list.cards.length ? photosIn(cards.filter(holding(filter.text))) : 0;
}

function whyEmpty() {
  const hidden = hiddenMatches();
  if (hidden) return `The filters hide ${counted(hidden, noun)} with that name.`;
  if (filter.text) return noun === "row" ? "No row has that text." : "No file has that name.";
  if (filter.view === "doubtful") return "No label here is flagged.";
  if (filter.view === "open" && !cards.some(inView("open")))
    return `You have decided on every ${noun}. Save the table to keep your work.`;
  if (filter.name || filter.pair) return `This view has no ${noun} of that class.`;
  return filter.view === "changed" ? "You have changed nothing yet." : `This view has no ${noun}s.`;
}

function undecided(open) {
  const count = photosIn(open.filter((card) => card.readable));
  return count
    ? `Still to decide: ${counted(count, noun)}. A guess is saved only once you accept it.`
    : "";
}

function wrongLabelsLeft(open) {
  const unchecked = open
    .filter(labelled)
    .flatMap(({ frames }) => frames.filter((photo) => photo.label && !photo.checked));
  if (!unchecked.length) return list.cards.length ? "No label here is left to check." : "";
  const among = `among the ${counted(unchecked.length, noun)} here that nobody has checked`;
  if (!data.calibrated)
    return `Wrong labels may remain ${among}. This tester gives no chances to count them by.`;
  const wrong = Math.round(sum(unchecked, ({ chance }) => 1 - (chance ?? 1)));
  if (!wrong) return `Probably no wrong label remains ${among}, unless two classes look alike.`;
  return `${data.isLeast ? "At least" : "About"} ${counted(wrong, "wrong label")} probably ${wrong === 1 ? "remains" : "remain"} ${among}.`;
}

function nextDoubtful(passing) {
  return passing
    .filter((card) => labelled(card) && card.open && !inView("doubtful")(card))
    .slice(0, OFFERED_AT_ONCE);
}

function offerMore() {
  const next = filter.view === "doubtful" ? nextDoubtful(narrowed()) : [];
  offer(next);
  if (next.length) refilter({}, { start: next[0] });
}

function filterByClass() {
  pickClass((name) => refilter({ name, pair: null }), { first: "Every class" });
}

for (const [view, [title]] of Object.entries(VIEWS)) {
  const button = make(
    "button",
    { onclick: () => refilter({ view, pair: null }) },
    title,
    make("b"),
  );
  button.dataset.view = view;
  $("#views").append(button);
}

const confused = cards.filter(
  (card) => card.flagged && !card.unfamiliar && card.label && card.rival,
);
const pairOf = ({ label, rival }) => [label, rival].sort();
const confusions = groupBy(confused, (card) => JSON.stringify(pairOf(card))).sort(
  (a, b) => photosIn(b) - photosIn(a),
);
for (const some of confusions.slice(0, PAIRS_SHOWN)) {
  const pair = pairOf(some[0]);
  const onclick = () =>
    refilter({ ...NO_FILTER, view: MAIN_VIEW, pair: filter.pair === pair ? null : pair });
  const names = make("span", {}, named(pair[0]), " ⇄ ", named(pair[1]));
  $("#pairs").append(
    make("button", { pair, onclick }, names, make("b", {}, number(photosIn(some)))),
  );
}
$("#confused").hidden = !confusions.length;

// A search looks through every photo, and clearing it leads back to the view before.
let viewBeforeSearch;
$("#search").oninput = ({ target: { value: text } }) => {
  if (!filter.text) viewBeforeSearch = filter.view;
  refilter({ view: text ? "all" : viewBeforeSearch, text }, { focus: false });
};
$("#class").onclick = filterByClass;
$("#more").onclick = offerMore;
