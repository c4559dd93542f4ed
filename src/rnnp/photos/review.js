// The list of photos, its filters and its keys. Names only ever reach the page as text.

const CARDS_AT_ONCE = 30;
const PAIRS_SHOWN = 8;

const $ = (selector, parent = document) => parent.querySelector(selector);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const notify = (...parts) => {
  $("#notice").replaceChildren(...parts);
  $("#notice").hidden = false;
};

const data = JSON.parse($("#data").textContent);
const { classes, photos } = data;
const previews = $("#previews").textContent.split(" ");
photos.forEach((photo, position) => (photo.preview = previews[position]));
const source = (photo) => `data:image/webp;base64,${photo.preview}`;
const choices = new Choices(data, () =>
  notify("This browser won't keep your choices over a reload: save the CSV before you leave."),
);

const VIEWS = {
  flagged: (photo) => photo.flagged,
  changed: (photo) => choices.outcome(photo) !== photo.given,
  all: () => true,
};
const flagged = photos.filter(VIEWS.flagged);
const filter = { view: flagged.length ? "flagged" : "all", pair: null };
const cards = $("#cards").children;
const undoable = [];
let listed = [];
let current = 0;

function inChosenClasses(photo) {
  const { given, suggested } = photo;
  if (filter.pair) return given !== suggested && [given, suggested].every((c) => filter.pair.includes(c));
  return $("#class").value === "" || given === Number($("#class").value);
}

function list(changes = {}) {
  Object.assign(filter, changes);
  if (filter.pair) $("#class").value = "";
  listed = photos.filter(inChosenClasses).filter(VIEWS[filter.view]);
  $("#cards").replaceChildren();
  $("#end").textContent = listed.length ? "That is all of them." : "No photos match.";
  summarise();
  select(listed.findIndex((photo) => choices.get(photo) === undefined));
}

// Cards are made as they come into view, so thousands of photos open as fast as ten.
function extend(count) {
  for (const photo of listed.slice(cards.length, count)) {
    const card = $("#card").content.firstElementChild.cloneNode(true);
    $(".photo", card).href = photo.url;
    $(".photo img", card).src = source(photo);
    $(".name", card).textContent = $(".name", card).title = photo.name;
    $(".quality", card).textContent = `label quality ${Math.floor(100 * photo.quality)}%`;
    $(".quality", card).classList.toggle("low", photo.flagged);
    $("[data-action=accept] bdi", card).textContent = classes[photo.suggested].name;
    $("[data-action=accept]", card).hidden = photo.suggested === photo.given;
    $(".twin", card).hidden = !photo.twin;
    if (photo.twin) $(".twin", card).textContent = `The same photo is also labelled ${photo.twin[1]}: ${photo.twin[0]}`;
    showClass($(".given", card), photo.given, photo);
    paint(card, photo);
    $("#cards").append(card);
  }
}

function showClass(figure, position, photo) {
  const typical = classes[position].typical.map((n) => photos[n]).filter((p) => p !== photo);
  const images = typical.slice(0, 3).map((p) => make("img", { src: source(p), alt: p.name, title: p.name }));
  $("bdi", figure).textContent = classes[position].name;
  $("div", figure).replaceChildren(...(images.length ? images : ["No other photo of it is trusted."]));
}

function paint(card, photo) {
  const choice = choices.get(photo);
  const actions = new Map([[photo.suggested, "accept"], [photo.given, "keep"], [DROP, "drop"]]);
  const action = choice === undefined ? "" : (actions.get(choice) ?? "other");
  card.dataset.choice = action;
  for (const button of card.querySelectorAll("button")) button.ariaPressed = button.dataset.action === action;
  $(".verdict", card).textContent = { "": "", keep: "Kept", drop: "Dropped" }[action] ?? "Relabelled";

  const figure = $(".rival", card);
  const rival = action === "other" ? choice : photo.suggested;
  if (rival === photo.given) {
    $("span", figure).textContent = $("bdi", figure).textContent = "";
    $("div", figure).textContent = photo.flagged && !photo.twin ? "It may belong to none of the classes." : "No other class fits better.";
  } else {
    $("span", figure).textContent = action === "other" ? "Your choice" : "Looks like";
    showClass(figure, rival, photo);
  }
}

function summarise() {
  const reviewed = flagged.filter((photo) => choices.get(photo) !== undefined).length;
  $("#status").textContent = flagged.length ? `${reviewed} of ${flagged.length} flagged photos reviewed` : "No label is flagged";
  Object.assign($("#progress"), { max: flagged.length || 1, value: flagged.length ? reviewed : 1 });
  $("#undo").disabled = !undoable.length;
  const inClasses = photos.filter(inChosenClasses);
  for (const button of $("#views").children) {
    button.ariaPressed = button.dataset.view === filter.view;
    $("b", button).textContent = inClasses.filter(VIEWS[button.dataset.view]).length;
  }
  for (const button of $("#pairs").querySelectorAll("button")) button.ariaPressed = button.pair === filter.pair;
}

function select(position, scroll = true) {
  current = Math.max(0, Math.min(position, listed.length - 1));
  extend(current + CARDS_AT_ONCE);
  $("article.current")?.classList.remove("current");
  cards[current]?.classList.add("current");
  cards[current]?.focus({ preventScroll: true });
  if (scroll) cards[current]?.scrollIntoView({ block: "center" });
}

function choose(choice, scroll) {
  const photo = listed[current];
  $("#notice").hidden = true; // What was saved is now out of date.
  undoable.push([photo, choices.get(photo)]);
  choices.set(photo, choice);
  paint(cards[current], photo);
  summarise();
  select(current + 1, scroll);
}

function undo() {
  if (!undoable.length) return;
  const [photo, choice] = undoable.pop();
  choices.set(photo, choice);
  if (!listed.includes(photo)) {
    $("#class").value = "";
    list({ view: photo.flagged ? "flagged" : "all", pair: null });
  }
  select(listed.indexOf(photo));
  paint(cards[current], photo);
  summarise();
}

// With the mouse the page stays still, so that nothing moves from under the pointer.
function act(action, scroll = true) {
  const photo = listed[current];
  if (!photo) return;
  if (action === "keep") choose(photo.given, scroll);
  if (action === "accept" && photo.suggested !== photo.given) choose(photo.suggested, scroll);
  if (action === "drop") choose(DROP, scroll);
  if (action === "other") {
    $("#search").value = "";
    offerClasses();
    $("#picker").showModal();
  }
}

function offerClasses() {
  const fold = (text) => text.normalize("NFD").replace(/\p{Diacritic}/gu, "").trim().toLowerCase();
  const typed = fold($("#search").value);
  const rank = ({ name }) => (name === $("#search").value ? -2 : fold(name) === typed ? -1 : fold(name).indexOf(typed));
  const matches = classes.filter(({ name }) => fold(name).includes(typed)).sort((a, b) => rank(a) - rank(b));
  const buttons = matches.map((match) => {
    const sample = match.typical.slice(0, 1).map((n) => make("img", { src: source(photos[n]), alt: "" }));
    const onclick = () => ($("#picker").close(), choose(classes.indexOf(match), true));
    return make("button", { onclick }, ...sample, make("bdi", {}, match.name));
  });
  $("#matches").replaceChildren(...(buttons.length ? buttons : ["No class has that name."]));
}

function save() {
  const href = URL.createObjectURL(new Blob([choices.asCsv()], { type: "text/csv" }));
  make("a", { href, download: "corrected.csv" }).click();
  notify("Look for corrected.csv in your downloads. Next: ", make("code", {}, "rnnp fit corrected.csv -o model.safetensors"));
}

classes.forEach(({ name }, position) => $("#class").append(new Option(name, position)));
for (const [first, second, count] of data.pairs.slice(0, PAIRS_SHOWN)) {
  const pair = [first, second];
  const names = make("span", {}, make("bdi", {}, classes[first].name), " ⇄ ", make("bdi", {}, classes[second].name));
  const onclick = () => list({ view: "flagged", pair: filter.pair === pair ? null : pair });
  $("#pairs").append(make("button", { pair, onclick }, names, make("b", {}, count)));
}
for (const button of $("#views").children) button.onclick = () => list({ view: button.dataset.view, pair: null });
$("#class").onchange = () => list({ pair: null });
$("#undo").onclick = undo;
$("#save").onclick = save;
$("#reset").onclick = () => {
  if (!confirm("Forget every choice made on this page?")) return;
  for (const photo of photos) choices.set(photo, undefined);
  undoable.length = 0;
  list();
};
$("#cards").onclick = ({ target }) => {
  if (!target.closest("article")) return;
  select([...cards].indexOf(target.closest("article")), false);
  act(target.closest("button")?.dataset.action, false);
};
$("#search").oninput = offerClasses;
$("#picker").onclick = ({ target }) => target === $("#picker") && target.close();
$("#picker").onkeydown = (event) => {
  const stops = [$("#search"), ...$("#matches").children];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) stops[stops.indexOf(event.target) + step]?.focus();
  else if (event.key === "Escape") $("#picker").close();
  else if (event.key === "Enter" && event.target === stops[0] && !event.isComposing) stops[1]?.click();
  else return;
  event.preventDefault();
  event.stopPropagation();
};

const KEYS = {
  arrowdown: () => select(current + 1),
  arrowup: () => select(current - 1),
  1: () => act("keep"),
  2: () => act("accept"),
  3: () => act("other"),
  4: () => act("drop"),
  u: undo,
  s: save,
};
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("dialog, select")) return;
  // By the key's place too, for keyboards whose digits need Shift or whose letters aren't Latin.
  const handle = KEYS[event.key.toLowerCase()] ?? KEYS[event.code.replace(/^(Digit|Key)/, "").toLowerCase()];
  if (!handle) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) handle();
});
addEventListener("storage", () => {
  choices.load();
  [...cards].forEach((card, position) => paint(card, listed[position]));
  summarise();
});
new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && extend(cards.length + CARDS_AT_ONCE), {
  rootMargin: "1000px",
}).observe($("#end"));
list();
