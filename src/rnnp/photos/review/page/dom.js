// Making elements, and putting numbers into words.

export const $ = (selector, parent = document) => parent.querySelector(selector);
export const $$ = (selector, parent = document) => [...parent.querySelectorAll(selector)];

// Makes an element. A string among its children becomes text, and never HTML.
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// Rebuilds an element only if what it shows has changed, so that clicks and focus survive.
export function redraw(element, content, children) {
  const key = JSON.stringify(content);
  if (element.shows !== key) element.replaceChildren(...children());
  element.shows = key;
}

export function notify(...parts) {
  $("#notice div").replaceChildren(...parts);
  $("#notice").hidden = !parts.length;
}

export function showPart(selector) {
  for (const part of $$("main > section")) part.hidden = !part.matches(selector);
  $("#bar").hidden = selector !== "#sheet";
}

// Shows what summary.py says of a model, or the folders that Sort has made.
export function summaryOf({ sentences, warnings, header, rows }) {
  const row = (tag, cells) =>
    make("tr", {}, ...cells.map((cell) => make(tag, {}, make("bdi", {}, cell))));
  return [
    ...sentences.map((sentence) => make("p", {}, sentence)),
    ...warnings.map((warning) => make("p", { className: "warning" }, warning)),
    make("table", { hidden: !rows.length }, row("th", header), ...rows.map((r) => row("td", r))),
  ];
}

// This is the word for what is labelled: "photo", or "row" for a feature file.
export const { noun } = document.body.dataset;
export const number = (count) => count.toLocaleString("en");
export const counted = (count, word = noun) => `${number(count)} ${word}${count === 1 ? "" : "s"}`;
export const percent = (chance) =>
  chance < 0.01 ? "<1%" : chance > 0.99 ? ">99%" : `${Math.round(100 * chance)}%`;
export const toneOf = (chance) => (chance < 0.5 ? "bad" : chance < 0.9 ? "doubt" : "good");
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
export const distinct = (items) => [...new Set(items)];
