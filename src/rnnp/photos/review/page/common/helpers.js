// Small helpers. A page's scripts are joined into one module, in the order that its HTML gives.

const $ = (selector, parent = document) => parent.querySelector(selector);
const $$ = (selector, parent = document) => [...parent.querySelectorAll(selector)];

// Names only ever reach the page as text.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (chance) =>
  chance < 0.01 ? "<1%" : chance > 0.99 ? ">99%" : `${Math.round(100 * chance)}%`;
const toneOf = (chance) => (chance < 0.5 ? "bad" : chance < 0.9 ? "doubt" : "good");
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const distinct = (items) => [...new Set(items)];

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups.values()];
}

// Each page defines `previewOf`. A click on the image enlarges its `photo`.
// A row of a feature file shows its text instead.
function thumbnail(photo) {
  const { name, text } = photo;
  if (text) return make("q", { photo, dir: "auto", title: name }, text);
  return make("img", { photo, src: previewOf(photo), alt: name, title: name, draggable: false });
}

function notify(...parts) {
  $("#notice div").replaceChildren(...parts);
  $("#notice").hidden = false;
}

const hideNotice = () => ($("#notice").hidden = true);
$("#notice button").onclick = hideNotice;
