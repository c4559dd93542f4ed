// What static_page.py wrote into the page.

const data = JSON.parse($("#data").textContent);
// The photos come the most doubtful first. If `noun` is "row", they are the rows of a feature file,
// each with a `text` in place of a preview.
const { photos, predicted, noun } = data;
const previews = $("#previews").textContent.split(" ");
photos.forEach((photo, rank) =>
  Object.assign(photo, { rank, preview: previews[rank], path: photo.keys[0] }),
);
const previewOf = (photo) => `data:image/webp;base64,${photo.preview}`;
// Each class's name, and its typical photos.
const classes = new Map(
  data.classes.map(([name, ranks]) => [name, ranks.map((rank) => photos[rank])]),
);
const typicalPhotos = (name) => classes.get(name) ?? [];
