// Makes the charts, and ties them to the controls and the tables.

const timeline = new Timeline();
const tileMemory = new TileMemory();
new Peaks();

for (const [id, factor] of [["zoom-in", 0.5], ["zoom-out", 2]]) {
  byId(id).onclick = () => {
    timeline.x.zoom(factor);
    timeline.redraw();
  };
}
byId("whole-call").onclick = () => {
  timeline.showAll();
  choose({ node: null });
};

const repeats = blocks.filter((block) => block.runs > 1);
const showIteration = (block) => timeline.show(block.start, block.start + block.period, 0);
repeats.forEach((block, number) => {
  const textContent = repeats.length > 1 ? `One iteration of Repeat ${number + 1}` : "One iteration";
  const onclick = () => showIteration(block);
  byId("timeline-views").append(Object.assign(document.createElement("button"), { textContent, onclick }));
});
// A call that is mostly one long Repeat is a blur when seen whole.
const dominant = repeats.find((block) => block.runs > 4 && block.runs * block.period > callCycles / 2);
if (dominant) showIteration(dominant);

const operatorRows = document.querySelectorAll("tr[data-node]");
for (const row of operatorRows) row.querySelector("a").onclick = () => timeline.showOperator(Number(row.dataset.node));
for (const row of document.querySelectorAll("tr[data-phase]")) {
  row.querySelector("a").onclick = () => timeline.showExchange(Number(row.dataset.phase));
}

byId("tile").oninput = ({ target }) => target.validity.valid && choose({ tile: target.valueAsNumber });
byId("fullest-tile").onclick = () => choose({ tile: largest(peakBytes) });
byId("whole-memory").onclick = () => tileMemory.showAll();

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = redrawAll;
byId("theme").onclick = () => {
  const { style } = document.documentElement;
  style.colorScheme = (style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches) ? "light" : "dark";
  redrawAll();
};

document.addEventListener("keydown", (event) => event.key === "Escape" && choose({ node: null }));
document.addEventListener("chosen", () => {
  if (byId("tile").valueAsNumber !== chosen.tile) byId("tile").value = chosen.tile;
  byId("tile-peak").value = `${grouped(peakBytes[chosen.tile])} bytes at its fullest`;
  for (const row of operatorRows) row.classList.toggle("chosen", Number(row.dataset.node) === chosen.node);
  redrawAll();
});
choose({ tile: largest(peakBytes) });
// The charts draw in the next frame, before this does.
requestAnimationFrame(() => (document.body.dataset.ready = "true"));
