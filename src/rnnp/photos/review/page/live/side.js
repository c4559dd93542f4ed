// The header and the side bar: how far the work has come, and the classes.

// How many photos are probably still wrong, and how sure that is.
function standing() {
  const { estimate, undecided, read, photos, isCalibrated } = state;
  if (undecided === 0 && read === photos) return ["Every photo has an answer", ""];
  if (!isCalibrated) return ["This tester gives no chances to count mistakes by", ""];
  if (!estimate) return ["Label two classes, and the model starts to learn", ""];
  const [wrong, low, high] = [estimate.wrong, estimate.low, estimate.high].map(Math.round);
  const share = `${Math.min(99, Math.round(100 * rightShare()))}% right`;
  if (estimate.is_least && wrong) return [`At least ${number(wrong)} still wrong`, `· at most ${share}`];
  const count = wrong ? `About ${number(wrong)} still wrong` : "Probably none still wrong";
  return [count, `${low < high ? `(likely ${number(low)} to ${number(high)}) ` : ""}· ${share}`];
}

const rightShare = () =>
  state.estimate ? 1 - state.estimate.wrong / (state.photos - state.unreadable) : 0;

function drawHeader() {
  const { photos, read, unreadable, answered, isLearning } = state;
  $("#counts").textContent = [
    read < photos ? `${number(read)} of ${number(photos)} photos read` : counted(photos, "photo"),
    unreadable && `${number(unreadable)} unreadable`,
    `${number(answered)} answered`,
  ]
    .filter(Boolean)
    .join(" · ");
  const [count, detail] = standing();
  redraw($("#status"), [count, detail], () => [make("b", {}, count), " ", detail]);
  $("#progress").value = rightShare();
  document.body.classList.toggle("learning", isLearning);
  $("#undo").disabled = !state.canUndo;
}

function drawSide() {
  $("#table").textContent = state.table;
  $("#answered b").textContent = number(state.answered);
  $("#ask").ariaPressed = !grid.view;
  $("#answered").ariaPressed = grid.view === "answered";
  const open = ["class", "labelled"].includes(grid.view) && grid.text;
  const listed = state.classes.filter(({ name, labelled }) => name !== NONE || labelled);
  const names = listed.map(({ name }) => name);
  redraw($("#classes"), names, () =>
    names.map((name) =>
      make(
        "button",
        { onclick: () => openGrid("class", name) },
        make("i"),
        named(name),
        make("span"),
      ),
    ),
  );
  listed.forEach(({ name, labelled, guessed, typical }, row) => {
    const button = $("#classes").children[row];
    button.ariaPressed = name === open;
    redraw($("i", button), typical[0]?.id ?? "", () => typical.slice(0, 1).map(thumbnail));
    redraw($("span", button), [labelled, guessed], () => [
      make("b", {}, number(labelled)),
      guessed ? ` + ${number(guessed)}` : "",
    ]);
  });
}

function addClass() {
  const add = (name) =>
    exclusively(async () => (await post("add", { names: [name] })) && question.refresh());
  pickClass((name) => classNames().includes(name) || add(name), {
    ...ADD_A_CLASS,
    prompt: "Type the new class, then press Enter",
    onlyWholeNames: true,
  });
}

function renameOrMerge() {
  const old = grid.text;
  const rename = (name) => {
    const isMerge = name !== old && classNames().includes(name);
    if (isMerge && !confirm(`Give every photo of "${old}" the label "${name}"?`)) return;
    exclusively(async () => {
      if (await post("rename", { old, new: name })) await grid.open("labelled", name);
    });
  };
  const prompt = "Type a new name, or pick a class to merge into";
  pickClass(rename, { invent: "Rename it to", except: old, prompt, onlyWholeNames: true });
}

$("#ask").onclick = () => openGrid("");
$("#sure").onclick = nextClass;
$("#answered").onclick = () => openGrid("answered");
$("#add").onclick = addClass;
$("#rename").onclick = renameOrMerge;
$("#search").oninput = async ({ target: { value } }) => {
  await grid.open(value ? "search" : "", value);
  draw();
};
