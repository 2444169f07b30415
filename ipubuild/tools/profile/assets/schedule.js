// Where each phase lies in a call. A Repeat's iterations are worked out when asked for, never listed.

/** Runs of phases that repeat together: `{start, period, runs, phases}`. Each phase gains its place in one. */
const blocks = [];
data.phases.forEach((phase, number) => {
  phase.number = number;
  phase.length = phase.compute + (phase.exchange ? phase.exchange.overhead + phase.exchange.horizon : 0);
  if (!phase.runs) return;
  let block = blocks.at(-1);
  if (block?.loop !== phase.loop) {
    const start = block ? block.start + block.runs * block.period : 0;
    block = { loop: phase.loop, runs: phase.runs, start, period: phase.loop === null ? 0 : data.loopOverhead[phase.loop], phases: [] };
    blocks.push(block);
  }
  Object.assign(phase, { block, offset: block.period, start: block.start + block.period });
  block.period += phase.length;
  block.phases.push(phase);
});

const callCycles = blocks.reduce((sum, block) => sum + block.runs * block.period, 0);

/** What runs at a cycle, and for how many `cycles` it has. With no `phase`, that is a loop's overhead. */
function locate(cycle) {
  const block = blocks.findLast((candidate) => candidate.start <= cycle);
  if (!block?.period) return {};
  const iteration = Math.min(block.runs - 1, Math.floor((cycle - block.start) / block.period));
  const offset = cycle - block.start - iteration * block.period;
  const phase = block.phases.findLast((candidate) => candidate.offset <= offset);
  return { block, iteration, phase, cycles: offset - (phase?.offset ?? 0) };
}

/** Each operator's stretch of one iteration of a block, as the operator table counts it. */
function* stretchesOf(block, iteration) {
  for (const phase of block.phases) {
    let start = phase.start + iteration * block.period;
    for (const [node, cycles] of [...phase.shares, ...(phase.exchange?.shares ?? [])]) {
      if (cycles) yield { node, start, end: (start += cycles) };
    }
  }
}

/** The span that a tile is in, some cycles into a compute phase; undefined once it only waits. */
function spanAt(phase, tile, cycles) {
  let end = 0;
  for (const span of phase.spans) if (cycles < (end += column(span.cycles)[tile])) return span;
}

/** By tile: the cycles of its kernels, or of its busier port. */
function loadOf(phase, exchanging) {
  if (!exchanging) return (phase.load ??= columnSum(phase.spans.map((span) => span.cycles)));
  const { exchange } = phase;
  return (exchange.load ??= column(exchange.sending).map((sending, tile) => Math.max(sending, column(exchange.receiving)[tile])));
}
