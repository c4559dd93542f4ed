// The user's choices: each photo's class by position, or DROP. They are kept in the browser.

const DROP = -1;

class Choices {
  #chosen = new Map();

  constructor({ classes, photos, skipped }, onForgetful) {
    Object.assign(this, { classes, photos, skipped, onForgetful });
    this.load();
  }

  // One entry per photo, so that two tabs never undo each other's work.
  #key(photo) {
    return `rnnp-review-1/${photo.id}`;
  }

  #withStorage(work) {
    try {
      work(localStorage);
    } catch {
      this.onForgetful();
    }
  }

  load() {
    const positions = new Map(this.classes.map(({ name }, position) => [name, position]));
    positions.set("", DROP);
    this.#withStorage((storage) => {
      for (const photo of this.photos) {
        this.#chosen.set(photo, positions.get(storage.getItem(this.#key(photo))));
      }
    });
  }

  // Undefined until the user has chosen.
  get(photo) {
    return this.#chosen.get(photo);
  }

  set(photo, choice) {
    this.#chosen.set(photo, choice);
    this.#withStorage((storage) => {
      if (choice === undefined) storage.removeItem(this.#key(photo));
      else storage.setItem(this.#key(photo), choice === DROP ? "" : this.classes[choice].name);
    });
  }

  outcome(photo) {
    return this.get(photo) ?? photo.given;
  }

  // Unreadable files stay in the table, so that `rnnp fit` names them again.
  asCsv() {
    const quote = (cell) => `"${cell.replaceAll('"', '""')}"`;
    const rows = this.photos
      .filter((photo) => this.outcome(photo) !== DROP)
      .map((photo) => [photo.cell, this.classes[this.outcome(photo)].cell]);
    const lines = [...rows, ...this.skipped].map((row) => row.map(quote).join(","));
    return ["\ufeffpath,label", ...lines.sort(), ""].join("\r\n");
  }
}
