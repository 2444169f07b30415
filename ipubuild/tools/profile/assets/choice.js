// What the reader has chosen. Every control and view follows the "chosen" event, so that they always agree.

const chosen = {
  /** As it was typed. */
  tileText: String(data.fullestTile),
  /** Null stands for the tile's peak. */
  moment: null,
  node: null,
};

function choose(change) {
  Object.assign(chosen, change);
  document.dispatchEvent(new Event("chosen"));
}

/** Null if there is no such tile. */
const chosenTile = () => indexFrom(chosen.tileText, data.tiles);

keepInUrl("tile", () => chosen.tileText, (tileText) => choose({ tileText }));
keepInUrl("moment", () => String(chosen.moment ?? ""), (text) => choose({ moment: indexFrom(text, data.moments.length) }));
keepInUrl(
  "operator",
  () => data.names[chosen.node] ?? "",
  (name) => choose({ node: name && data.names.includes(name) ? data.names.indexOf(name) : null }),
);

document.addEventListener("keydown", (event) => event.key === "Escape" && choose({ node: null }));
