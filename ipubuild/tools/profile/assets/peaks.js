// Each tile's bytes at the moment when it is fullest.

const PART_COLOURS = { code: "overhead", rows: "exchange", weights: "matrix", activations: "kernel", inputs: "copy" };
const partColour = (name) => PART_COLOURS[name] ?? "excess";

const tileBudget = data.map.end - data.map.dataStart;
const peakBytes = columnSum(data.peakParts.map(([, number]) => number));

class Peaks extends Chart {
  constructor() {
    super("peaks", new Axis(0, data.tiles), new Axis(0, tileBudget), { top: 16, upwards: true });
    const key = (label, name) => {
      const swatch = document.createElement("i");
      swatch.style.background = `var(--${name})`;
      const entry = element("span", { className: "key" });
      entry.append(swatch, label);
      byId("memory-keys").append(entry);
    };
    for (const [name] of data.peakParts) key(name, partColour(name));
    if (data.otherPeak !== null) key("the other package's peak", "ink");
  }

  /** The fullest of the tiles that share the column of pixels at `x`. */
  tileAt(x) {
    const first = clamp(Math.floor(this.x.value(x)), 0, data.tiles - 1);
    return largest(peakBytes, first, Math.min(data.tiles, Math.floor(this.x.value(x + 1))));
  }

  draw() {
    const { x, y } = this;
    this.fill(colour("idle"), this.left, this.top, this.right, this.bottom);
    for (let at = this.left; at < this.right; at++) {
      const tile = this.tileAt(at);
      let bytes = 0;
      for (const [name, number] of data.peakParts) {
        const base = Math.round(y.pixel(bytes));
        bytes += column(number)[tile];
        this.fill(colour(partColour(name)), at, Math.round(y.pixel(bytes)), at + 1, base);
      }
      const other = data.otherPeak === null ? undefined : column(data.otherPeak)[tile];
      if (other !== undefined) this.fill(colour("ink"), at, y.pixel(other) - 1, at + 1, y.pixel(other) + 1);
    }
    this.rule(this.top, colour("bad"));
    this.text(`${grouped(tileBudget)} bytes fit`, this.left, this.top - 8);
    for (const bytes of y.ticks(28)) this.tickLeft(bytes, `${bytes / 1000} kB`);
    for (const tile of x.ticks(70)) if (tile < data.tiles) this.tickBelow(tile + 0.5, grouped(tile));
    if (chosenTile() === null) return;
    const mark = clamp(Math.round(x.pixel(chosenTile() + 0.5)), this.left + 1, this.right - 1);
    this.fill(colour("ink"), mark - 1, this.top, mark + 1, this.bottom);
  }

  describe(position) {
    const tile = this.tileAt(Math.floor(this.x.pixel(position)));
    const parts = data.peakParts.map(([name, number]) => `${name}: ${grouped(column(number)[tile])}`);
    const other = data.otherPeak === null ? undefined : column(data.otherPeak)[tile];
    const before = other === undefined ? [] : [`In the other package: ${grouped(other)} bytes`];
    return [`Tile ${tile}: ${grouped(peakBytes[tile])} bytes`, ...parts.reverse(), ...before];
  }

  click(position) {
    choose({ tileText: String(this.tileAt(Math.floor(this.x.pixel(position)))) });
  }
}
