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
  ["ms a call", data.timing.milliseconds?.toPrecision(3)],
  ["MCPS", data.timing.mcps?.toPrecision(3)],
  ["real-time factor", data.timing.real_time_factor?.toPrecision(3)],
].filter(([, value]) => value)) {
  byId("summary").append(html("div", {}, html("dt", {}, name), html("dd", {}, value)));
}

byId("sram-kinds").textContent = Object.entries(data.sram)
  .filter(([, size]) => size)
  .map(([kind, size]) => `${kind} ${bytes(size)}`)
  .join(", ");

const CAUSES = Object.keys(data.total.stalls);
const CAUSE_COLOURS = ["#e08a1e", "#c9485b", "#8562c2", "#a3862b", "#1f9fb5", "#cf62a8"];
const ISSUE_COLOUR = "#3572c6";
let longestRow = 1;

const swatch = (colour) => html("span", { class: "swatch", style: `background: ${colour}` });
const stalled = (layer) => CAUSES.reduce((sum, cause) => sum + layer.stalls[cause], 0);

function cycleBar(layer) {
  const part = (title, cycles, colour) =>
    html("span", {
      title: `${title}: ${count(cycles)}`,
      style: `width: ${(100 * cycles) / longestRow}%; background: ${colour}`,
    });
  const stalls = CAUSES.map((cause, i) => part(cause, layer.stalls[cause], CAUSE_COLOURS[i]));
  return html("div", { class: "bar" }, part("issuing", layer.cycles - stalled(layer), ISSUE_COLOUR), ...stalls);
}

// `key` sorts a column, and `show` turns that value into the cell.
const COLUMNS = [
  { title: "#", key: (row) => row.members[0], show: (first, row) => (row.members.length > 1 ? "" : first) },
  { title: "layer", key: (layer) => layer.name, text: true },
  { title: "operator", key: (layer) => layer.operator, text: true },
  { title: "shape", key: (layer) => layer.shape, text: true },
  { title: "precision", key: (layer) => layer.precision, text: true },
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

function rowOf(row) {
  const [first] = row.members;
  const cells = COLUMNS.map(({ key, show = String, text }) =>
    html("td", text ? { class: "text" } : {}, show(key(row), row)),
  );
  cells[1].prepend(swatch(row.members.length > 1 ? GREY : layerColour(first)));
  cells[1].title = row.name;
  const onclick = () => (row.members.length > 1 ? openGroup(row) : choose(first));
  return html("tr", { class: row.members.includes(chosen) ? "chosen" : "", onclick }, ...cells);
}

function drawLayers() {
  const key = (row) => sortedBy.key(row) ?? -1;
  const ascending = (a, b) => (key(a) > key(b)) - (key(a) < key(b));
  const [rows, rest] = shownRows();
  const order = [...rows.sort((a, b) => (descending ? ascending(b, a) : ascending(a, b))), ...rest];
  longestRow = order.reduce((most, row) => Math.max(most, row.cycles), 1);
  const whole = merged("", order.flatMap((row) => row.members));
  byId("shown").textContent =
    `${count(whole.members.length)} of ${count(data.layers.length)} layers, ` +
    `${percent(whole.cycles / data.total.cycles)} of the cycles`;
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
    html("tbody", {}, ...order.map(rowOf)),
  );
}

byId("layers-legend").append(
  swatch(ISSUE_COLOUR),
  "issuing",
  ...CAUSES.flatMap((cause, i) => [swatch(CAUSE_COLOURS[i]), `stalled: ${cause}`]),
);
form.onsubmit = (event) => event.preventDefault();
form.oninput = (event) => {
  if (event.target !== form.filter) [sortedBy, descending] = [COLUMNS.find((x) => x.title === "cycles"), true];
  drawLayers();
};

function openGroup(row) {
  if (form.group.value && row.isGroup) [form.filter.value, form.group.value] = [row.name, ""];
  else form.top.value = "";
  drawLayers();
}

drawNowAndOnChoice(drawLayers);
