// The rows of the table: the layers that pass the filter, alone or in groups.

const form = byId("rows");
const GROUP_KEYS = {
  operator: (index) => data.layers[index].operator || "(other)",
  prefix: (index) => data.prefixes[index],
};

// A row has the sums of its layers, and the texts that all of them share.
function merged(name, members, isGroup = false) {
  const layers = members.map((index) => data.layers[index]);
  const sum = (figure) => layers.reduce((total, layer) => total + figure(layer), 0);
  const shared = (key) => (layers.every((layer) => layer[key] === layers[0][key]) ? layers[0]?.[key] : "");
  const row = { name, members, isGroup, stalls: {} };
  for (const key of ["cycles", "macs", "issued_macs", "dma_bytes", "peak"]) row[key] = sum((layer) => layer[key]);
  for (const key of ["operator", "shape", "precision", "bound"]) row[key] = shared(key);
  for (const cause in data.total.stalls) row.stalls[cause] = sum((layer) => layer.stalls[cause]);
  row.peak_share = row.macs && row.cycles ? row.peak / row.cycles : null;
  row.lane_use = row.macs && row.issued_macs ? row.macs / row.issued_macs : null;
  return row;
}

// The largest rows, and then none or one for the rest.
function shownRows() {
  const words = form.filter.value.toLowerCase().split(" ");
  const keyOf = GROUP_KEYS[form.group.value];
  const groups = new Map();
  data.layers.forEach(({ name, operator, shape, precision }, index) => {
    const text = [name, operator || "(other)", shape, precision].join(" ").toLowerCase();
    if (!words.every((word) => text.includes(word))) return;
    const key = keyOf ? keyOf(index) : name;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(index);
  });
  const rows = [...groups].map(([name, members]) => merged(name, members, true));
  if (!(form.top.value >= 1 && form.top.value < rows.length)) return [rows, []];
  const rest = rows.sort((a, b) => b.cycles - a.cycles).splice(form.top.value);
  return [rows, [merged(`(${count(rest.length)} more)`, rest.flatMap((row) => row.members))]];
}
