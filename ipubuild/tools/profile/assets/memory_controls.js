// Makes the memory charts, and keeps their controls and the list of live buffers in step with them.

new Peaks();
const tileMemory = new TileMemory();
tileMemory.x.keepInUrl("moments");
tileMemory.y.keepInUrl("addresses");

function liveRow({ name, size, role, address, first, last, node }) {
  const row = element("tr", { className: node === chosen.node ? "chosen" : "" });
  const always = first === 0 && last >= data.moments.length - 1;
  const cell = (textContent, className) => element("td", { textContent, className });
  row.append(
    cell(name, "name"),
    cell(grouped(size), "number"),
    cell(role, ""),
    cell(address === undefined ? "" : hex(address), "number address"),
    cell(always ? "all" : first === last ? first : `${first} to ${last}`, "number"),
  );
  return row;
}

function showTile(tile, moment) {
  byId("tile-peak").value = `Its peak is ${grouped(peakBytes[tile])} bytes, at moment ${momentText(peakMoment(tile))}.`;
  const live = liveAt(tile, moment);
  const spare = peakBytes[tile] - bytesOf(live);
  byId("moment").value = moment;
  byId("moment-name").value = `Moment ${momentText(moment)} is ${spare ? `${grouped(spare)} bytes below` : "at"} the peak.`;
  byId("live-buffers").tBodies[0].replaceChildren(...live.map(liveRow));
  byId("live-buffers").parentElement.scrollTop = 0;
  byId("live-total").textContent = grouped(bytesOf(live));
}

document.addEventListener("chosen", () => {
  const tile = chosenTile();
  if (byId("tile").value !== chosen.tileText) byId("tile").value = chosen.tileText;
  byId("tile-figures").hidden = tile === null;
  byId("tile-peak").classList.toggle("worse", tile === null);
  if (tile === null) byId("tile-peak").value = `Give a whole number from 0 to ${data.tiles - 1}.`;
  else showTile(tile, chosenMoment());
});

byId("tile").oninput = ({ target }) => choose({ tileText: target.value });
byId("moment").oninput = ({ target }) => choose({ moment: target.valueAsNumber });
byId("peak-moment").onclick = () => choose({ moment: null });
byId("whole-memory").onclick = () => tileMemory.showAll();
byId("fullest-tile").onclick = () => {
  tileMemory.showAll();
  choose({ tileText: String(data.fullestTile), moment: null });
};
