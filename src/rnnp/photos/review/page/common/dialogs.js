// The class picker, and the enlarged photo. Each page defines `classNames` and `typicalPhotos`.

const MOST_MATCHES = 250; // Typing finds the others.
const picker = $("#picker");
const typed = $("#picker input");

// `onPick` gets a name. Of the options, `first` is an extra row for "", `invent` is the words on
// the row that takes a new name, and with `onlyWholeNames`, Enter completes no name.
function pickClass(onPick, options) {
  const {
    first,
    invent,
    except,
    onlyWholeNames,
    prompt = "Type a class, then press Enter",
  } = options;
  const row = (name, ...content) => {
    const onclick = () => {
      picker.close();
      onPick(name);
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
      row(name, ...typicalPhotos(name).slice(0, 1).map(thumbnail), named(name)),
    );
    const best = matches[0]?.rank ?? Infinity;
    if (invent && text && best > 0 && nameKey(text) !== NONE) {
      // Enter completes a name that the user has begun. Any other word is a new class.
      const adding = row(text, `${invent} `, make("b", {}, named(text)));
      rows.splice(best <= 2 && !onlyWholeNames ? rows.length : 0, 0, adding);
    }
    if (text) rows[0]?.classList.add("default");
    else if (first) rows.unshift(row("", first));
    if (text && !rows.length) rows.push(make("p", {}, "No class has that name."));
    $("#matches").replaceChildren(...rows);
  };
  Object.assign(typed, { value: "", placeholder: prompt });
  typed.oninput();
  picker.showModal();
}

const ADD_A_CLASS = { invent: "Add the class" };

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

// The preview stands in if the original lies elsewhere, or the browser can't show its format.
function zoom(photo) {
  const image = Object.assign($("#zoom img"), { shown: photo, hidden: Boolean(photo.text) });
  if (!photo.text) {
    image.src = previewOf(photo);
    make("img", { src: photo.url, onload: () => image.shown === photo && (image.src = photo.url) });
  }
  $("#zoom bdi").textContent = photo.text ?? photo.path;
  $("#zoom").showModal();
}

$("#zoom").onclick = ({ target }) => target.closest("p") || $("#zoom").close();
