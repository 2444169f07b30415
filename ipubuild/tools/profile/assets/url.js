// Keeps the view in the URL's fragment, so that Back, a reload and a copied link all show the same thing.

const viewParts = new Map();
let saveTimer = 0;

/** `read` gives a part of the view as text, and `write` takes it. The URL leaves out a part that is still as it is now. */
function keepInUrl(name, read, write) {
  viewParts.set(name, { read, write, initial: read() });
}

function urlOfView() {
  const changed = [...viewParts].filter(([, part]) => part.read() !== part.initial);
  const url = new URL(location);
  url.hash = new URLSearchParams(changed.map(([name, part]) => [name, part.read()]));
  return url.href;
}

/** The history entry is marked as visited, to tell Back from a link that is opened for the first time. */
function saveView() {
  clearTimeout(saveTimer);
  if (urlOfView() !== location.href || !history.state) history.replaceState({ visited: true }, "", urlOfView());
}

/** Browsers limit how often a page may change its URL, and a drag changes the view in every frame. */
function saveViewSoon() {
  clearTimeout(saveTimer);
  saveTimer = setTimeout(saveView, 200);
}

/** Changes the view in a step that Back undoes. */
function visit(change) {
  saveView();
  change();
  history.pushState({ visited: true }, "", urlOfView());
}

function showViewInUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, part] of viewParts) part.write(given.get(name) ?? part.initial);
}

addEventListener("beforeunload", saveView);
