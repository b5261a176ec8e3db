// The summary, and the sortable table of layers.

document.title = `${data.model}: rowcast profile`;
byId("title").textContent = data.model;
byId("subtitle").textContent = data.subtitle;

for (const [name, value] of [
  ["cycles", count(data.total.cycles)],
  ["MACs", count(data.total.macs)],
  ["of the peak", percent(data.total.peak_share)],
  ["of the roofline", percent(data.roofline_share)],
  ["DMA", bytes(data.total.dma_bytes)],
  ["code", bytes(data.sizes.code)],
  ["SRAM", bytes(data.sizes.sram)],
  ["DRAM", bytes(data.sizes.dram)],
]) {
  byId("summary").append(html("div", {}, html("dt", {}, name), html("dd", {}, value)));
}

const CAUSES = Object.keys(data.total.stalls);
const CAUSE_COLOURS = ["#e08a1e", "#c9485b", "#8562c2", "#a3862b", "#1f9fb5", "#cf62a8"];
const ISSUE_COLOUR = "#3572c6";
const longestLayer = data.layers.reduce((most, layer) => Math.max(most, layer.cycles), 1);

const swatch = (colour) => html("span", { class: "swatch", style: `background: ${colour}` });
const stalled = (layer) => CAUSES.reduce((sum, cause) => sum + layer.stalls[cause], 0);

function cycleBar(layer) {
  const part = (title, cycles, colour) =>
    html("span", {
      title: `${title}: ${count(cycles)}`,
      style: `width: ${(100 * cycles) / longestLayer}%; background: ${colour}`,
    });
  const stalls = CAUSES.map((cause, i) => part(cause, layer.stalls[cause], CAUSE_COLOURS[i]));
  return html("div", { class: "bar" }, part("issuing", layer.cycles - stalled(layer), ISSUE_COLOUR), ...stalls);
}

// `key` sorts a column, and `show` turns that value into the cell.
const COLUMNS = [
  { title: "#", key: (_, index) => index, show: String },
  { title: "layer", key: (layer) => layer.name, text: true },
  { title: "cycles", key: (layer) => layer.cycles, show: count },
  { title: "share", key: (layer) => layer.cycles / data.total.cycles, show: percent },
  { title: "issuing and stalled", key: stalled, show: (_, layer) => cycleBar(layer), text: true },
  { title: "MACs", key: (layer) => layer.macs, show: count },
  { title: "of the peak", key: (layer) => layer.peak_share, show: percent },
  { title: "lane use", key: (layer) => layer.lane_use, show: percent },
  { title: "DMA bytes", key: (layer) => layer.dma_bytes, show: count },
  { title: "bound by", key: (layer) => layer.bound, text: true },
];

let sortedBy = COLUMNS[0];
let descending = false;

function sortBy(column) {
  descending = column === sortedBy ? !descending : column !== COLUMNS[0] && Boolean(column.show);
  sortedBy = column;
  drawLayers();
}

function layerRow(index) {
  const layer = data.layers[index];
  const cells = COLUMNS.map(({ key, show = String, text }) =>
    html("td", text ? { class: "text" } : {}, show(key(layer, index), layer)),
  );
  cells[1].prepend(swatch(layerColour(index)));
  cells[1].title = layer.name;
  return html("tr", { class: index === chosen ? "chosen" : "", onclick: () => choose(index) }, ...cells);
}

function drawLayers() {
  const keys = data.layers.map((layer, index) => sortedBy.key(layer, index) ?? -1);
  const ascending = (a, b) => (keys[a] > keys[b]) - (keys[a] < keys[b]);
  const order = [...keys.keys()].sort((a, b) => (descending ? ascending(b, a) : ascending(a, b)));
  const direction = descending ? "descending" : "ascending";
  const headings = COLUMNS.map((column) =>
    html(
      "th",
      { class: column.text ? "text" : "", "aria-sort": column === sortedBy ? direction : "none" },
      html("button", { onclick: () => sortBy(column) }, column.title),
    ),
  );
  byId("layers").replaceChildren(
    html("thead", {}, html("tr", {}, ...headings)),
    html("tbody", {}, ...order.map(layerRow)),
  );
}

byId("layers-legend").append(
  swatch(ISSUE_COLOUR),
  "issuing",
  ...CAUSES.flatMap((cause, i) => [swatch(CAUSE_COLOURS[i]), `stalled: ${cause}`]),
);
drawNowAndOnChoice(drawLayers);
