// The class picker, and the enlarged photo.

import { app, classCalled, classNames, thumbnail } from "./app.js";
import { $, $$, make } from "./dom.js";
import { closeness, NONE, named, nameKey } from "./names.js";

const MOST_MATCHES = 250; // The picker lists this many classes, and typing finds the others.
const picker = $("#picker");
const typed = $("#picker input");

// On a phone, Back is the way out of a dialog. So there must be a place in the page to go back to.
export function showDialog(dialog) {
  if (!history.state) history.pushState(true, "");
  dialog.showModal();
}

// Opens the picker, which calls `onPick` with a name and whether it is new. `invent` is the text on
// the row for a new name. With `onlyWholeNames`, Enter never completes a partly typed name.
export function pickClass(onPick, options = {}) {
  const { invent = "Add the class", except, onlyWholeNames, prompt = "Type a class" } = options;
  const row = (name, ...content) => {
    const onclick = () => {
      picker.close();
      onPick(name, !classNames().includes(name));
    };
    return make("button", { onclick }, ...content);
  };
  typed.oninput = () => {
    const text = typed.value.trim().normalize("NFC");
    const matches = classNames()
      .filter((name) => name !== except)
      .map((name) => ({ name, rank: closeness(name, text) }))
      .filter(({ rank }) => rank >= 0)
      .sort((a, b) => a.rank - b.rank)
      .slice(0, MOST_MATCHES);
    const rows = matches.map(({ name }) =>
      row(name, ...classCalled(name).typical.slice(0, 1).map(thumbnail), named(name)),
    );
    const best = matches[0]?.rank ?? Infinity;
    if (text && best > 0 && nameKey(text) !== NONE) {
      // Enter completes a name that the user has begun. Any other word is a new class.
      const adding = row(text, `${invent} `, make("b", {}, named(text)));
      rows.splice(best <= 2 && !onlyWholeNames ? rows.length : 0, 0, adding);
    }
    if (text) rows[0]?.classList.add("default");
    if (text && !rows.length) rows.push(make("p", {}, "No class has that name."));
    $("#matches").replaceChildren(...rows);
  };
  Object.assign(typed, { value: "", placeholder: `${prompt}, then press Enter` });
  typed.oninput();
  showDialog(picker);
}

picker.onclick = ({ target }) => target === picker && picker.close();
picker.onkeydown = (event) => {
  const stops = [typed, ...$$("#matches button")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) stops[stops.indexOf(event.target) + step]?.focus();
  else if (event.key === "Escape") picker.close();
  else if (event.key === "Enter" && event.target === typed && !event.isComposing)
    $("#matches .default")?.click();
  else return;
  event.preventDefault();
  event.stopPropagation();
};

// Shows the photo's preview at once, and its original if and when the browser can load that.
export function sharpened(photo) {
  const image = thumbnail(photo);
  const onload = ({ target }) => Object.assign(image, { src: target.src });
  if (image.src) make("img", { src: app.store.originalOf(photo), onload });
  return image;
}

export function zoom(photo) {
  $("#zoom").replaceChildren(sharpened(photo), make("p", {}, named(photo.path ?? photo.name)));
  showDialog($("#zoom"));
}

$("#zoom").onclick = ({ target }) => target.closest("p") || $("#zoom").close();
