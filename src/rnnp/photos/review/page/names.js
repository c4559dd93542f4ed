// The names of classes: showing them, and comparing them with what the user types.

import { make } from "./dom.js";

// A choice is a class's name, or one of these two.
export const NONE = "_none"; // The photo shows none of the classes, which the model learns from.
export const DROP = null; // The photo is left out, and teaches nothing.

export const inWords = (choice) =>
  choice === DROP ? "Dropped" : choice === NONE ? "None of these" : choice;
export const named = (choice) => make("bdi", {}, inWords(choice));

// Makes "oak → maple?". Each name is isolated, so right-to-left names can't turn the arrow round.
export function suggestion(label, rival) {
  const parts = [
    label && named(label),
    label && rival && " → ",
    rival && named(rival),
    rival && "?",
  ];
  return parts.filter(Boolean);
}

// Names with the same key are one class, as in labels/names.py. Accents tell words apart, so they
// count. Going through upper case folds ß and ς as Python does, but must spare the dotless ı.
export const nameKey = (name) =>
  [...name.normalize("NFKC").trim().toLowerCase()]
    .map((letter) => (letter === "ı" ? letter : letter.toUpperCase().toLowerCase()))
    .join("");

// Removes accents too. Use this only for searching, since it makes different words equal.
export const fold = (text) =>
  nameKey(text)
    .normalize("NFD")
    .replace(/\p{Diacritic}/gu, "");

// Ranks how well a name matches `text`: 0 if they are equal, 1 if the name starts with it, 2 if one
// of its words does, 3 if it only contains it, and otherwise -1.
export function closeness(name, text) {
  const [whole, typed] = [nameKey(name), nameKey(text)];
  const words = whole.split(/[\s_./-]+/);
  return [
    whole === typed,
    whole.startsWith(typed),
    words.some((word) => word.startsWith(typed)),
    fold(name).includes(fold(text)),
  ].indexOf(true);
}
