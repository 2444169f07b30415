// The chosen tile's bytes at each moment, by role, with its peak marked.

class Totals extends Chart {
  /** `moments` is the axis of the chart below, which this one follows. */
  constructor(moments) {
    super("totals", moments, new Axis(0, 1), { top: 18, bottom: 2, upwards: true });
  }

  draw() {
    const { x, y } = this;
    const tile = chosenTile();
    const contents = contentsOf(tile);
    y.max = peakBytes[tile];
    y.showAll();
    this.fill(colour("idle"), this.left, this.top, this.right, this.bottom);
    for (let moment = Math.floor(x.low); moment < x.high; moment++) {
      const [left, right] = [x.pixel(moment), x.pixel(moment + 1)].map(Math.round);
      const live = contents.filter((part) => isLive(part, moment));
      let bytes = 0;
      for (const [role] of data.peakParts) {
        const base = Math.round(y.pixel(bytes));
        bytes += bytesOf(live.filter((part) => part.role === role));
        this.fill(colour(partColour(role)), left, Math.round(y.pixel(bytes)), Math.max(right, left + 1), base);
      }
    }
    for (const bytes of y.ticks(28)) if (bytes) this.tickLeft(bytes, `${bytes / 1000} kB`);
    this.outlineColumn(chosenMoment());
    this.markPeak(tile);
  }

  markPeak(tile) {
    const at = this.x.pixel(peakMoment(tile) + 0.5);
    if (at < this.left || at > this.right) return;
    const [words, height] = [`peak, ${grouped(peakBytes[tile])} bytes`, this.top - 9];
    this.text("▼", at, height, "center", colour("bad"));
    if (at < (this.left + this.right) / 2) this.text(words, at + 9, height, "left", colour("ink"));
    else this.text(words, at - 9, height, "right", colour("ink"));
  }

  describe(position) {
    const moment = Math.floor(position);
    return [`${grouped(bytesOf(liveAt(chosenTile(), moment)))} bytes`, `Moment ${momentText(moment)}`];
  }

  click(position) {
    choose({ moment: Math.floor(position) });
  }
}
