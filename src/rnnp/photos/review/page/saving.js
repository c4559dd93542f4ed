// The table that the user takes away. Its paths are absolute, since a browser saves it anywhere.

import { data } from "./cards.js";
import { counted, make, notify, noun, number, sum } from "./dom.js";

// This repeats spreadsheet.py's `as_text`, since the user may type a name that Python never saw.
const [FORMULA, VALUE, KEPT_AS_TYPED] = data.spreadsheet;
const AT_RISK = new RegExp(`^'*(?!'|(?:${KEPT_AS_TYPED})$)(?:${FORMULA}|(?:${VALUE})$)`, "i");
const asText = (cell) => (AT_RISK.test(cell) ? `'${cell}` : cell);

function asCsv(rows) {
  const quote = (cell) => `"${asText(cell).replaceAll('"', '""')}"`;
  const word = (flag) => (flag ? "True" : "False");
  const lines = rows.map(({ keys, label, checked, flagged }) =>
    [...keys.map(quote), quote(label), word(checked), word(flagged)].join(),
  );
  const header = `\ufeff${data.keyColumns.join()},label,checked,flagged`;
  return [header, ...lines.sort(), ""].join("\r\n");
}

// This is the time of the last save. All pages share it, if the browser allows that.
const savedAt = { time: 0, key: "rnnp-saved-at" };

// Returns the local time, as in 20250131-174502. It never repeats, or the file would be renamed.
function newStamp() {
  savedAt.time = Math.max(Date.now(), savedAt.time + 1000);
  try {
    savedAt.time = Math.max(savedAt.time, Number(localStorage.getItem(savedAt.key)) + 1000);
    localStorage.setItem(savedAt.key, savedAt.time);
  } catch {
    // The user has been told that nothing is kept.
  }
  const { time } = savedAt;
  const local = new Date(time - new Date().getTimezoneOffset() * 60_000);
  return local.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
}

export function save(rows) {
  if (!rows.some((row) => row.label))
    return notify(`There is nothing to save yet: give a ${noun} a class first.`);
  const stamp = newStamp();
  const name = `${data.predicted ? "labelled" : "corrected"}-${stamp}.csv`;
  make("a", {
    href: URL.createObjectURL(new Blob([asCsv(rows)], { type: "text/csv" })),
    download: name,
  }).click();
  const size = `${counted(rows.length, "row")}, ${number(sum(rows, (row) => row.checked))} checked`;
  const model = `model-${stamp}.safetensors`;
  const command = ["rnnp fit", ...data.sources, ...data.options, name, "-o", model].join(" ");
  const elsewhere = `If your photos lie elsewhere, add --root FOLDER, where FOLDER is your copy of ${data.root}`;
  notify(
    make("p", {}, `Saved ${name} to your downloads: ${size}. In that folder, run`),
    make("pre", {}, command),
    make("small", { hidden: noun === "row" }, elsewhere),
  );
}
