// Tiles against modelled cycles. It is painted pixel by pixel, so a long call costs no more than a short one.

const FADED = 0.22;

/** A colour laid thinly over the idle one, as the four bytes of a pixel. */
function pixelOf(name, strength = 1) {
  const bytes = rgb(name).map((level, channel) => level * strength + rgb("idle")[channel] * (1 - strength));
  return new Uint32Array(Uint8ClampedArray.of(...bytes, 255).buffer)[0];
}

class Timeline extends Chart {
  constructor() {
    super("tiles", new Axis(0, callCycles, 50), new Axis(0, data.tiles, 4), { top: 22 });
    this.makeZoomable();
    this.overview = new Overview(this);
  }

  show(start, end, margin = 0.04) {
    this.x.show(start - margin * (end - start), end + margin * (end - start));
    this.redraw();
  }

  showOperator(node) {
    const own = blocks.flatMap((block) => [...stretchesOf(block, 0)]).filter((stretch) => stretch.node === node);
    this.y.showAll();
    this.show(own[0].start, own.at(-1).end, 0.15);
    choose({ node });
  }

  showExchange(number) {
    const { start, compute, length } = data.phases[number];
    this.y.showAll();
    this.show(start + compute, start + length, 0.3);
    choose({ node: null });
  }

  /** The busiest of the tiles that share the line of pixels at `y`. */
  tileAt(y, load) {
    const [above, below] = [this.y.value(y), this.y.value(y + 1)];
    const first = clamp(Math.floor(below - above < 1 ? (above + below) / 2 : above), 0, data.tiles - 1);
    return load ? largest(load, first, Math.min(data.tiles, Math.floor(below))) : first;
  }

  draw() {
    const { pen, x, y } = this;
    const image = new OffscreenCanvas(this.right - this.left, this.bottom - this.top);
    image.getContext("2d").putImageData(this.paint(image.width, image.height), 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(image, this.left, this.top);
    if (y.pixel(1) - y.pixel(0) >= 6) {
      for (let tile = Math.ceil(y.low); tile < y.high; tile++) {
        this.fill(colour("card"), this.left, Math.round(y.pixel(tile)), this.right, Math.round(y.pixel(tile)) + 1);
      }
    }
    this.drawStrip();
    for (const cycle of x.ticks(80)) this.tickBelow(cycle, grouped(cycle));
    for (const tile of y.ticks(36)) this.tickLeft(tile + 0.5, grouped(tile));
    this.text("tile", this.left - 8, this.top - 12, "right");
    const undrawn = data.cycles > callCycles ? ` Starting and ending the call add ${grouped(data.cycles - callCycles)}.` : "";
    byId("timeline-range").value = `Modelled cycles ${grouped(x.low)} to ${grouped(x.high)} of ${grouped(callCycles)}.${undrawn}`;
    this.overview.redraw();
  }

  paint(width, height) {
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer).fill(pixelOf("idle"));
    const painters = new Map();
    for (let across = 0; across < width; across++) {
      const { phase, cycles } = locate(this.x.value(this.left + across + 0.5));
      if (!painters.has(phase)) painters.set(phase, this.painter(phase, height));
      const pixelAt = painters.get(phase);
      for (let line = 0; line < height; line++) pixels[line * width + across] = pixelAt(line, cycles);
    }
    return image;
  }

  /** A function from a line, and cycles into the phase, to a pixel. */
  painter(phase, height) {
    const strength = (nodes) => (chosen.node === null || nodes.includes(chosen.node) ? 1 : FADED);
    if (!phase) {
      const looping = pixelOf("overhead", strength([]));
      return () => looping;
    }
    const { compute, exchange, spans } = phase;
    const tilesBy = (load) => Array.from({ length: height }, (_, line) => this.tileAt(this.top + line, load));
    const tiles = tilesBy(loadOf(phase, false));
    const lengths = spans.map((span) => column(span.cycles));
    const shades = spans.map((span) => pixelOf(span.activity, strength([span.node])));
    const served = strength(exchange?.shares.map(([node]) => node) ?? []);
    const [idle, overhead] = [pixelOf("idle"), pixelOf("overhead", served)];
    const ports = exchange && loadOf(phase, true);
    const heat = Array.from({ length: 17 }, (_, step) => pixelOf("exchange", served * (0.14 + (0.86 * step) / 16)));
    const exchanging = exchange && tilesBy(ports).map((tile) => heat[Math.ceil((16 * ports[tile]) / exchange.horizon)]);
    return (line, cycles) => {
      if (cycles >= compute && exchange) return cycles < compute + exchange.overhead ? overhead : exchanging[line];
      for (let span = 0, end = 0; span < spans.length; span++) {
        if (cycles < (end += lengths[span][tiles[line]])) return shades[span];
      }
      return idle;
    };
  }

  /** Operators if there is room for them, else a Repeat's iterations, else the Repeat. */
  drawStrip() {
    const { x } = this;
    for (const block of blocks) {
      const at = (iteration) => x.pixel(block.start + iteration * block.period);
      const first = Math.max(0, Math.floor((x.low - block.start) / block.period));
      const end = Math.min(block.runs, Math.ceil((x.high - block.start) / block.period));
      const width = at(1) - at(0);
      if (block.runs > 1 && width < 24) {
        this.band(`Repeat of ${grouped(block.runs)}`, at(0), at(block.runs));
        continue;
      }
      for (let iteration = first; iteration < end; iteration++) {
        if (block.runs === 1 || width > 300) this.operatorStrip(stretchesOf(block, iteration));
        else this.band(`${iteration + 1}`, at(iteration), at(iteration + 1));
      }
    }
  }

  /** What is drawn at a point. */
  find(cycle, height) {
    const found = locate(cycle);
    const { phase, cycles } = found;
    const exchange = phase && cycles >= phase.compute ? phase.exchange : null;
    const tile = this.tileAt(Math.floor(this.y.pixel(height)), phase && loadOf(phase, Boolean(exchange)));
    return { ...found, exchange, tile, span: phase && !exchange ? spanAt(phase, tile, cycles) : null };
  }

  describe(cycle, height) {
    const { block, iteration, phase, exchange, tile, span } = this.find(cycle, height);
    if (!block) return null;
    const round = block.loop === null ? "" : `, iteration ${iteration + 1} of ${block.runs}`;
    if (!phase) return ["Looping", `${data.loopOverhead[block.loop]} modelled cycles${round}`];
    const place = `Tile ${tile}, phase ${phase.number}${round}`;
    if (exchange) {
      return [
        `Exchange for ${exchange.shares.map(([node]) => data.names[node]).join(", ")}`,
        `Its transfers take ${grouped(exchange.horizon)} modelled cycles (the horizon), and cannot take fewer than ${grouped(exchange.lowerBound)}`,
        `The barrier and control code add ${grouped(exchange.overhead)}`,
        `This tile sends for ${grouped(column(exchange.sending)[tile])} modelled cycles, and receives for ${grouped(column(exchange.receiving)[tile])}`,
        place,
      ];
    }
    const [title, cycles] = span
      ? [`${data.names[span.node]}: ${span.kernel}`, column(span.cycles)[tile]]
      : [`Waiting for tile ${largest(loadOf(phase, false))}`, phase.compute - loadOf(phase, false)[tile]];
    return [title, `${grouped(cycles)} of the phase's ${grouped(phase.compute)} modelled compute cycles`, place];
  }

  click(cycle, height) {
    const { exchange, tile, span } = this.find(cycle, height);
    const node = span?.node ?? exchange?.shares[0]?.[0] ?? null;
    choose({ tileText: String(tile), node: node === chosen.node ? null : node });
  }

  doubleClick(cycle) {
    const { phase, cycles } = locate(cycle);
    if (phase) this.show(cycle - cycles, cycle - cycles + phase.length);
  }
}
