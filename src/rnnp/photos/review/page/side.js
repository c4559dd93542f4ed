// The header and the side bar: how far the work has come, and the classes.

import { app, ask, classNames, exclusively, inTurn, thumbnail } from "./app.js";
import { pickClass } from "./dialogs.js";
import { $, counted, make, number, redraw } from "./dom.js";
import { grid, openGrid, openNextClass } from "./grid.js";
import { NONE, named } from "./names.js";
import { question } from "./question.js";

export function drawHeader() {
  const { photos, read, unreadable, answered, isLearning, canUndo } = app.state;
  const counts = [
    read < photos ? `${number(read)} of ${counted(photos)} read` : counted(photos),
    unreadable && `${number(unreadable)} unreadable`,
    `${number(answered)} answered`,
  ];
  $("#counts").textContent = counts.filter(Boolean).join(" · ");
  const [count, detail, share = 0] = app.store.standing(app.state);
  redraw($("#status"), [count, detail], () => [make("b", {}, count), " ", detail]);
  $("#status").title = `${count} ${detail}`;
  $("#progress").value = share;
  document.body.classList.toggle("learning", isLearning);
  $("#undo").disabled = !canUndo && !question.skips.length;
}

export function drawSide() {
  const { answered, classes, views = [] } = app.state;
  $("#ask").ariaPressed = !grid.view;
  const lists = [{ view: "answered", title: "Answered", count: answered }, ...views];
  redraw($("#lists"), [lists, grid.view], () =>
    lists.map(({ view, title, count }) => {
      const properties = { onclick: () => openGrid(view), ariaPressed: view === grid.view };
      return make(
        "button",
        { ...properties, value: view },
        named(title),
        make("b", {}, number(count)),
      );
    }),
  );
  const listed = classes.filter((each) => each.name !== NONE || each.labelled || each.guessed);
  const names = listed.map(({ name }) => name);
  const row = (name) =>
    make(
      "button",
      { onclick: () => openGrid("class", name) },
      make("i"),
      named(name),
      make("span"),
    );
  redraw($("#classes"), names, () => names.map(row));
  listed.forEach(({ name, labelled, guessed, typical }, position) => {
    const button = $("#classes").children[position];
    button.ariaPressed = name === grid.text && ["class", "labelled"].includes(grid.view);
    redraw($("i", button), typical[0]?.id ?? "", () => typical.slice(0, 1).map(thumbnail));
    redraw($("span", button), [labelled, guessed], () => [
      make("b", {}, number(labelled)),
      guessed ? ` + ${number(guessed)}` : "",
    ]);
  });
}

export function addClass() {
  const add = async (name) => (await ask("add", { names: [name] })) && question.refresh(true);
  const options = { prompt: "Type the new class", onlyWholeNames: true };
  pickClass((name, isNew) => isNew && exclusively(() => add(name)), options);
}

// Renames the grid's class, or merges it into another. An empty name removes it.
function rename(name) {
  const old = grid.text;
  const isMerge = name !== old && classNames().includes(name);
  if (isMerge && !confirm(`Give everything in "${old}" the label "${name}"?`)) return;
  exclusively(async () => {
    if (!(await ask("rename", { old, new: name }))) return;
    question.card = undefined;
    await grid.open(name && "labelled", name);
  });
}

$("#ask").onclick = () => openGrid("");
$("#sure").onclick = openNextClass;
$("#add").onclick = addClass;
$("#remove").onclick = () => rename("");
$("#rename").onclick = () => {
  const prompt = "Type a new name, or a class to merge into";
  pickClass(rename, { invent: "Rename it to", except: grid.text, prompt, onlyWholeNames: true });
};
$("#search").oninput = ({ target }) =>
  inTurn(() => grid.open(target.value && "search", target.value));
