// How a card looks.

function draw(card) {
  const element = Object.assign($("#card").content.firstElementChild.cloneNode(true), { card });
  const { lead, frames, offers } = card;
  element.ariaLabel = lead.name;
  $(".photo", element).append(card.readable ? thumbnail(lead) : "Unreadable");
  if (frames.length > 1) $(".photo", element).append(make("b", {}, `× ${frames.length}`));
  $(".name", element).textContent = lead.name;
  $(".note", element).textContent = distinct(frames.map(({ note }) => note).filter(Boolean)).join(
    "; ",
  );

  const [text, tone] = badge(card);
  Object.assign($(".badge", element), { textContent: text, hidden: !text }).dataset.tone = tone;

  if (frames.length > 1) drawFrames(card, $(".frames", element));
  else $(".frames", element).remove();

  const all = frames.length > 1 ? " all" : "";
  const verb = card.labels.length === 1 ? "Relabel" : "Label";
  const words = {
    keep: card.labels.length > 1 ? ["Label all as ", named(card.label)] : [`Keep${all}`],
    accept: [`${verb}${all} as `, named(card.rival)],
    other: ["Other class…"],
    none: ["None of these"],
    drop: [`Drop${all}`],
  };
  for (const button of $$(".actions button", element)) {
    button.hidden = !offers.has(button.dataset.action);
    $("span", button).append(...words[button.dataset.action]);
  }
  $("[data-action=none]", element).classList.toggle("natural", card.unfamiliar);
  $("[data-action=drop]", element).classList.toggle("natural", !card.readable);
  for (const button of $$("button", element)) button.tabIndex = -1; // Until the card is current.
  paint(element);
  return element;
}

function badge({ lead: { chance, label }, checked, unfamiliar, flagged, labels }) {
  if (checked) return ["checked", "good"];
  if (unfamiliar) return ["fits no class", "bad"];
  if (labels.length > 1) return [`${labels.length} labels`, "bad"];
  if (chance === null) return ["", ""];
  if (!data.calibrated) return [`score ${chance.toFixed(2)}`, flagged ? "bad" : ""];
  const tone = flagged && toneOf(chance) === "good" ? "doubt" : toneOf(chance);
  return [label ? `label ${percent(chance)} likely` : `${percent(chance)} sure`, tone];
}

function drawFrames({ frames, copies }, element) {
  const kind = copies.length > 1 ? "near-copies" : `copies of one ${noun}`;
  const byLabel = groupBy(frames, ({ label }) => label);
  const mixed = byLabel.length > 1;
  const what = `${frames.length} ${kind}${mixed ? ", with different labels" : ""}`;
  $("p span", element).textContent = `${what}. One choice covers them all.`;
  $("button", element).hidden = copies.length === 1;
  for (const some of byLabel) {
    const caption = make("figcaption", { hidden: !mixed }, named(some[0].label || "no label"));
    $("div", element).append(make("figure", {}, caption, make("div", {}, ...some.map(thumbnail))));
  }
}

// The parts that follow the user's choice.
function paint(element) {
  const { card } = element;
  const { action, choice } = card;
  element.dataset.choice = action;
  for (const button of $$(".actions button", element))
    button.ariaPressed = button.dataset.action === action;
  $(".verdict", element).textContent = verdict(card);
  $(".outcome", element).replaceChildren(...(action ? [named(choice)] : question(card)));
  $(".evidence", element).replaceChildren(...evidence(card));
}

function verdict({ choice, changed, label }) {
  if (choice === undefined) return "";
  if (choice === DROP || choice === NONE) return inWords(choice);
  if (!changed) return "Kept";
  return label ? "Relabelled" : "Labelled";
}

// What a tile says in place of the evidence, such as "oak → maple?".
function question({ readable, lead, label, rival }) {
  return readable ? suggestion(label, rival) : [named(lead.name)];
}

function evidence(card) {
  if (!card.readable) return [];
  const sides = [];
  if (card.label) sides.push(["given", "Labelled", card.label]);
  if (card.action === "other") sides.push(["chosen", "Your choice", card.choice]);
  else if (card.rival && !(card.unfamiliar && card.label)) {
    const guess = card.unfamiliar ? "Nearest class" : "Looks like";
    sides.push(["rival", card.labels.includes(card.rival) ? "Also labelled" : guess, card.rival]);
  }
  const remark = card.unfamiliar && sides.length < 2;
  const room = sides.length === 1 && !remark ? 6 : 3;
  const figures = sides.map(([className, caption, name]) => {
    const typical = typicalPhotos(name)
      .filter(({ group }) => group !== card.lead.group)
      .slice(0, room);
    return make(
      "figure",
      { className },
      make("figcaption", {}, make("span", {}, `${caption} `), named(name)),
      make("div", {}, ...(typical.length ? typical.map(thumbnail) : [`No typical ${noun} to show.`])),
    );
  });
  const warning = [
    make("b", {}, "Seems to fit no class"),
    "Choose None of these, unless it is a rare view or a new class.",
  ];
  return remark ? [...figures, make("p", { className: "stranger" }, ...warning)] : figures;
}
