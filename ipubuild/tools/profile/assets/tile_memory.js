// The chosen tile's buffers, as address against time.

class TileMemory extends Chart {
  constructor() {
    const addresses = new Axis(data.map.dataStart, data.map.end, 256);
    super("addresses", new Axis(0, data.moments.length, 2), addresses, { top: 22, upwards: true });
    this.makeZoomable();
    this.totals = new Totals(this.x);
  }

  /** All that takes room on the tile. `first` and `last` are moments. */
  boxes() {
    const { interleavedStart } = data.map;
    const tile = chosenTile();
    const codeStart = column(data.codeStart)[tile];
    const rowStart = column(data.rowStart)[tile];
    const always = { first: 0, last: this.x.max - 1 };
    return [
      { ...always, name: "code", role: "code", address: codeStart, size: interleavedStart - codeStart },
      { ...always, name: "room for exchange rows", role: "rows", address: rowStart, size: codeStart - rowStart },
      ...data.constants.map(({ name, address, size }) => ({
        ...always,
        name,
        role: "code",
        address: column(address)[tile],
        size: column(size)[tile],
      })),
      ...buffersOn(tile),
    ].filter((box) => box.size > 0);
  }

  draw() {
    const { pen, x, y } = this;
    const stretches = data.moments.map(({ node }, moment) => ({ node, start: moment, end: moment + 1 }));
    this.operatorStrip(stretches.filter(({ node }) => node !== null));
    for (const address of y.ticks(30, 2)) this.tickLeft(address, hex(address));
    this.drawPhaseTicks();
    pen.save();
    pen.rect(this.left, this.top, this.right - this.left, this.bottom - this.top);
    pen.clip();
    this.fill(colour("idle"), this.left, this.top, this.right, this.bottom);
    for (const box of this.boxes()) {
      const [left, right] = [x.pixel(box.first), x.pixel(box.last + 1)].map(Math.round);
      const [top, bottom] = [y.pixel(box.address + box.size), y.pixel(box.address)].map(Math.round);
      const [shade, lasting] = [partColour(box.role), box.first === 0 && box.last >= x.max - 1];
      const [inner, middle] = [Math.max(left + 1, right - 1), (Math.max(top, this.top) + Math.min(bottom, this.bottom)) / 2];
      this.fill(colour(shade, box.node === chosen.node ? 0.95 : lasting ? 0.25 : 0.6), left, top, inner, bottom);
      this.fill(colour(shade, lasting ? 0.6 : 1), left, top, inner, top + 1);
      if (bottom - top >= 13) this.caption(box.name, left, right, middle + 1, colour("ink"));
    }
    const divide = y.pixel(data.map.interleavedStart);
    this.rule(divide, colour("ink"));
    this.text("interleaved memory above, standard below", this.right - 6, divide + 10, "right", colour("ink"));
    this.outlineColumn(chosenMoment());
    pen.restore();
    this.totals.redraw();
  }

  drawPhaseTicks() {
    let free = this.left;
    data.moments.forEach(({ phase }, moment) => {
      const at = this.x.pixel(moment);
      if (phase === data.moments[moment - 1]?.phase || !data.phases[phase]?.runs || at < free) return;
      this.tickBelow(moment, grouped(data.phases[phase].start));
      free = at + 80;
    });
  }

  /** The box at a point, or one within two pixels, since many are thinner than that. */
  boxAt(moment, address) {
    const distance = (box) => Math.max(0, box.address - address, address - box.address - box.size);
    const near = (box) => distance(box) <= this.y.value(0) - this.y.value(2);
    const live = this.boxes().filter((box) => box.first <= moment && moment < box.last + 1 && near(box));
    return live.sort((a, b) => distance(a) - distance(b))[0];
  }

  describe(moment, address) {
    const box = this.boxAt(moment, address);
    const when = `Moment ${momentText(Math.floor(moment))}`;
    if (!box) return [`Free at ${hex(Math.floor(address))}`, when];
    return [
      box.name,
      `${grouped(box.size)} bytes of ${box.role}, ${hex(box.address)} to ${hex(box.address + box.size)}`,
      `Live from moment ${box.first} to ${box.last}`,
      when,
    ];
  }

  click(moment, address) {
    const node = this.boxAt(moment, address)?.node ?? null;
    choose({ moment: Math.floor(moment), node: node === chosen.node ? null : node });
  }

  doubleClick(moment, address) {
    const box = this.boxAt(moment, address);
    if (!box) return this.showAll();
    this.x.show(box.first - 2, box.last + 3);
    this.y.show(box.address - box.size, box.address + 2 * box.size);
    this.redraw();
  }
}
