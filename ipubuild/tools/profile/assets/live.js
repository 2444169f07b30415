// What takes room on a tile at each moment.

const peakMoment = (tile) => column(data.peakMoment)[tile];
const chosenMoment = () => chosen.moment ?? peakMoment(chosenTile());
const isLive = (buffer, moment) => buffer.first <= moment && moment <= buffer.last;

function buffersOn(tile) {
  return data.buffers
    .filter((buffer) => column(buffer.size)[tile] > 0)
    .map((buffer) => ({ ...buffer, address: column(buffer.address)[tile], size: column(buffer.size)[tile] }));
}

/** All that counts against a tile's memory. Code and rows are always live, and have no one address. */
function contentsOf(tile) {
  const reserved = data.reserved.map(([name, number]) => ({ name, role: name, size: column(number)[tile], first: 0, last: Infinity }));
  return [...buffersOn(tile), ...reserved];
}

/** The largest first. */
const liveAt = (tile, moment) => contentsOf(tile).filter((part) => isLive(part, moment)).sort((a, b) => b.size - a.size);
const bytesOf = (parts) => parts.reduce((sum, part) => sum + part.size, 0);

function momentText(moment) {
  const { phase, doing } = data.moments[moment];
  if (phase === null) return `${moment} (${doing})`;
  return `${moment}, in phase ${phase}${data.phases[phase].runs ? "" : " of the first call"} (${doing})`;
}
