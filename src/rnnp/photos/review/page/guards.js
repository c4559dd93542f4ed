// Guards against choosing by accident, and against confirming a photo that the user has not seen.

import { $, $$ } from "./dom.js";

// The second half of a double click would act on whatever the first half brought up.
let firstPressed;
for (const type of ["mousedown", "click"]) {
  const guard = (event) => {
    const { detail, target } = event;
    if (detail <= 1) firstPressed = target;
    const mayRepeat = !target.closest("button:not([data-repeats]), img");
    if (detail <= 1 || (target === firstPressed && mayRepeat)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener(type, guard, { capture: true });
}

// Returns the top and the bottom of the part of the window that no bar or notice covers.
const clearWindow = () => [
  Math.max(0, $("header").getBoundingClientRect().bottom),
  $("#dock").getBoundingClientRect().top,
];

// Whether a tile's photos and words have loaded, and are all in sight.
function isInPlainSight(tile) {
  const [top, bottom] = clearWindow();
  const box = tile.getBoundingClientRect();
  return (
    box.top >= top - 1 &&
    box.bottom <= bottom + 1 &&
    $$("img", tile).every((image) => image.complete && image.naturalWidth)
  );
}

// The button that confirms a screenful. `candidates` gives the tiles that it may confirm.
export class Confirmer {
  static TIME_TO_LOOK = 700; // Milliseconds, before the next screenful can be confirmed.
  #resting = false;
  #timer;

  constructor(candidates, onConfirm) {
    Object.assign(this, { candidates, onConfirm });
    $("#confirm").onclick = () => this.confirm();
    const offer = () => this.offer();
    for (const type of ["scroll", "load"]) document.addEventListener(type, offer, true);
    addEventListener("resize", offer);
    new ResizeObserver(offer).observe($("#dock"));
  }

  get tiles() {
    return this.candidates().filter(isInPlainSight);
  }

  // Shows on the button how many tiles it would confirm.
  offer() {
    const { tiles } = this;
    $("#confirm").disabled = this.#resting || !tiles.length;
    $("#confirm span").textContent = `Confirm the ${tiles.length} on screen`;
  }

  // Call this when new tiles have come up, so that none is confirmed before it could be seen.
  rest() {
    this.#resting = true;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#resting = false;
      this.offer();
    }, Confirmer.TIME_TO_LOOK);
    this.offer();
  }

  confirm() {
    const { tiles } = this;
    if (this.#resting || !tiles.length) return;
    this.rest();
    this.onConfirm(tiles);
  }
}
