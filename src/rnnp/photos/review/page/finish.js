// The dialog that sorts the photos and saves the model.

import { app, ask, exclusively } from "./app.js";
import { showDialog } from "./dialogs.js";
import { $, counted, make, redraw, summaryOf } from "./dom.js";

const OUT_OF_DATE = "The answers have changed, so this is out of date: ";
const JOBS = {
  sort: { running: "Sorting…", done: "Sorted into " },
  fit: { running: "Fitting and cross-validating…", done: "Saved as " },
};

export function openFinish() {
  exclusively(async () => {
    const names = await ask("outputs");
    if (!names) return;
    for (const kind in JOBS) $(`#${kind} [name=output]`).value = names[kind];
    showDialog($("#finish"));
    $("#finish h2 button").focus(); // A stray Enter then starts nothing.
  });
}

export function drawFinish() {
  const { state, store } = app;
  $("#standing").textContent = store.standing(state).slice(0, 2).join(" ");
  for (const [kind, words] of Object.entries(JOBS)) {
    const result = state.results[kind];
    const unread = kind === "sort" && state.photos - state.read;
    const waiting = unread ? `Waiting for ${counted(unread)} to be read…` : words.running;
    const running = state.running === kind && waiting;
    $(`#${kind} button`).disabled = Boolean(state.running);
    redraw($(`#${kind} output`), [running, result], () =>
      running ? [running] : result ? resultOf(result, words) : [],
    );
  }
}

function resultOf({ problem, output, isOld, ...summary }, words) {
  const warning = (...parts) => [make("p", { className: "warning" }, ...parts)];
  if (problem) return isOld ? [] : warning(problem);
  if (isOld) return warning(OUT_OF_DATE, make("bdi", {}, output));
  const done = make("p", { className: "done" }, words.done, make("bdi", {}, output));
  return [done, ...summaryOf(summary)];
}

for (const kind in JOBS) {
  $(`#${kind}`).onsubmit = (event) => {
    event.preventDefault();
    const { output, link, setApart } = event.target.elements;
    const body = { output: output.value, link: link?.checked, setApart: setApart?.checked };
    const refuse = (problem) => $(`#${kind} output`).replaceChildren(...resultOf({ problem }));
    exclusively(() => ask(kind, body, refuse));
  };
}
$("#finish h2 button").onclick = () => $("#finish").close();
