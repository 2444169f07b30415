// Starts the page, once every other script has set up its part.

function openView() {
  const isNew = !history.state;
  showViewInUrl();
  // On Back and on a reload, the browser itself returns to where the reader was.
  if (isNew) byId(currentSection)?.scrollIntoView();
}

document.addEventListener("chosen", redrawAll);
addEventListener("popstate", openView);
openView();
// The charts draw in the next frame, before this does.
requestAnimationFrame(() => (document.body.dataset.ready = "true"));
