// The keyboard. Typing in a field is never a shortcut.

import { $ } from "./dom.js";

function handlerOf({ key, code, target, isComposing }, keys) {
  // Go by the key's place on keyboards whose digits need Shift, or whose letters aren't Latin.
  const name =
    /^[a-z/]/i.test(key) || !/^(Digit|Key)/.test(code)
      ? key.toLowerCase()
      : code.at(-1).toLowerCase();
  if ($("#zoom").open) return name === "z" && (() => $("#zoom").close());
  if ($("dialog[open]") || isComposing) return;
  if (target === $("#search")) return ["Enter", "Escape"].includes(key) && (() => target.blur());
  if (target.closest?.("dialog")) return keys[name]; // A closed dialog keeps the focus briefly.
  if (target instanceof HTMLInputElement) return;
  if (target instanceof HTMLButtonElement && ["Enter", " "].includes(key)) return;
  return keys[name];
}

export function listenTo(keys) {
  addEventListener("keydown", (event) => {
    // A held Enter would press the focused button again, for each photo that comes up.
    if (event.repeat && event.key === "Enter") return event.preventDefault();
    const handle = !(event.ctrlKey || event.metaKey || event.altKey) && handlerOf(event, keys);
    if (!handle) return;
    event.preventDefault();
    if (!event.repeat) handle();
  });
  // After a click, Enter should accept the guess, and not press that button again. The focus must
  // go before the button opens a dialog, which would hand it back on closing.
  const blur = ({ target, detail }) => detail && target.closest("button")?.blur();
  addEventListener("click", blur, { capture: true });
}
