// Makes the timeline, and ties it to its buttons.

const timeline = new Timeline();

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
function showIteration(block) {
  timeline.y.showAll();
  timeline.show(block.start, block.start + block.period, 0);
}
repeats.forEach((block, number) => {
  const textContent = repeats.length > 1 ? `One iteration of Repeat ${number + 1}` : "One iteration";
  const onclick = () => showIteration(block);
  byId("timeline-views").append(element("button", { textContent, onclick }));
});
// A call that is mostly one long Repeat is a blur when seen whole.
const dominant = repeats.find((block) => block.runs > 4 && block.runs * block.period > callCycles / 2);
if (dominant) showIteration(dominant);

timeline.x.keepInUrl("cycles");
timeline.y.keepInUrl("tiles");
