// The dialog that draws a spot check, sorts the photos and saves the model.

import { app, ask, exclusively, inTurn } from "./app.js";
import { showDialog } from "./dialogs.js";
import { $, counted, make, noun, number, redraw, summaryOf } from "./dom.js";
import { grid } from "./grid.js";
import { question } from "./question.js";

const OUT_OF_DATE = "The answers have changed, so this is out of date: ";
const JOBS = {
  sort: { running: "Writing…", done: noun === "row" ? "Saved as " : "Sorted into " },
  fit: { running: "Fitting and cross-validating…", done: "Saved as " },
};

let awaitsSample = false; // Whether this tab has asked for the draw that is running.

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
  drawSpotCheck(state);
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

// Returns the header's words and its bar's share, while a spot check lasts.
export function standingOfCheck({ subject, size, left, bound }) {
  const done = size - left;
  if (!bound) return ["Spot check:", `${number(done)} of ${number(size)} answered`, done / size];
  const share = bound.wrong / (bound.undecided || 1);
  const count = `At most ${number(bound.wrong)} of ${number(bound.undecided)} ${subject} wrong`;
  return [count, `(${Math.ceil(1000 * share) / 10}%), 19 times in 20`, 1 - share];
}

const sentencesOn = ({ subject, size, bound }) => [
  !bound && "The bound comes once the whole sample is answered or skipped.",
  bound && `You corrected ${number(bound.mistakes)} of a random ${size}. Copies count once.`,
  bound?.unanswered && `Counted as wrong: ${bound.unanswered} of the sample with no answer.`,
  bound?.uncovered && `Counted as wrong: ${counted(bound.uncovered)} new since the draw.`,
  subject === "guesses" && "The guesses stay as they were drawn while the check lasts.",
];

function drawSpotCheck({ spotCheck, running, results, undecided, unchecked }) {
  const { size, guesses, labels, end } = $("#draw").elements;
  size.hidden = Boolean(spotCheck);
  guesses.hidden = spotCheck || undecided <= unchecked;
  labels.hidden = spotCheck || !unchecked;
  end.hidden = !spotCheck;
  $("#draw").hidden = !(spotCheck || undecided);
  for (const button of [guesses, labels, end]) button.disabled = Boolean(running);
  redraw($("#draw output"), [running === "draw", spotCheck, results.draw], () => {
    if (running === "draw") return [`Going through every ${noun}, and drawing the sample…`];
    if (!spotCheck) return results.draw?.problem ? resultOf(results.draw) : [];
    return sentencesOn(spotCheck).flatMap((text) => (text ? make("p", {}, text) : []));
  });
  if (!awaitsSample || running) return;
  awaitsSample = false;
  if (!spotCheck || !$("#finish").open) return;
  $("#finish").close();
  inTurn(() => grid.open("").then(() => question.show()));
}

function resultOf({ problem, output, isOld, ...summary }, words) {
  const warning = (...parts) => [make("p", { className: "warning" }, ...parts)];
  if (problem) return isOld ? [] : warning(problem);
  if (isOld) return warning(OUT_OF_DATE, make("bdi", {}, output));
  const done = make("p", { className: "done" }, words.done, make("bdi", {}, output));
  return [done, ...summaryOf(summary)];
}

const refuse = (job) => (problem) => $(`#${job} output`).replaceChildren(...resultOf({ problem }));

$("#draw").onsubmit = (event) => {
  event.preventDefault();
  const { size, guesses, labels } = event.target.elements;
  // Enter in the field presses the first button, even if that is hidden.
  const body = { size: size.valueAsNumber, labels: event.submitter === labels || guesses.hidden };
  exclusively(async () => {
    if (size.hidden) await ask("end", {}, refuse("draw"));
    else awaitsSample = Boolean(await ask("draw", body, refuse("draw")));
  });
};
for (const kind in JOBS) {
  $(`#${kind}`).onsubmit = (event) => {
    event.preventDefault();
    const { output, link, setApart } = event.target.elements;
    const body = { output: output.value, link: link?.checked, setApart: setApart?.checked };
    exclusively(() => ask(kind, body, refuse(kind)));
  };
}
$("#finish h2 button").onclick = () => $("#finish").close();
