// The timeline and the SRAM map: two canvases of boxes over one axis of cycles, which zoom together.

const MARGIN = { left: 62, right: 8, bottom: 20 };
let view = [0, data.total.cycles];

// A box has cycles `start` and `end`, and `low` and `high` edges from 0 to 1, upwards.
const duration = ({ start, end }) => `cycles ${count(start)} to ${count(end)}`;
const sramTop = 2 ** Math.ceil(Math.log2(data.buffers.reduce((top, b) => Math.max(top, b.offset + b.size), 1024)));

const CHARTS = [
  {
    canvas: byId("timeline"),
    marks: [[0.78, "core"], [0.22, "DMA"]],
    boxes: [
      ...data.spans.map((span) => ({ ...span, low: 0.55, high: 1, name: layerName(span.layer) })),
      ...data.transfers.map((transfer) => ({ ...transfer, low: 0, high: 0.45, isTransfer: true })),
    ],
    describe: (box) => [layerName(box.layer), box.size && `${box.route}, ${bytes(box.size)}`, duration(box)],
  },
  {
    canvas: byId("sram"),
    marks: [0.03, 0.5, 0.97].map((at, i) => [at, bytes((i * sramTop) / 2)]),
    boxes: data.buffers.map((b) => ({ ...b, low: b.offset / sramTop, high: (b.offset + b.size) / sramTop })),
    describe: (box) => [box.name, `${bytes(box.size)} at ${count(box.offset)}`, duration(box)],
  },
];

const plotWidth = (canvas) => canvas.clientWidth - MARGIN.left - MARGIN.right;
const xOfCycle = (canvas, cycle) => MARGIN.left + (plotWidth(canvas) * (cycle - view[0])) / (view[1] - view[0]);
const cycleAtX = (canvas, x) => view[0] + ((view[1] - view[0]) * (x - MARGIN.left)) / plotWidth(canvas);
const yOfLevel = (canvas, level) => (1 - level) * (canvas.clientHeight - MARGIN.bottom);

function rectangle(canvas, box) {
  const x = xOfCycle(canvas, Math.max(box.start, view[0]));
  const y = yOfLevel(canvas, box.high);
  const width = xOfCycle(canvas, Math.min(box.end, view[1])) - x;
  return [x, y, Math.max(width, 0.5), Math.max(yOfLevel(canvas, box.low) - y, 1)];
}

const visible = (boxes) => boxes.filter((box) => box.end >= view[0] && box.start <= view[1]);

function drawAxes(pen, { canvas, marks }) {
  pen.fillStyle = getComputedStyle(byId("subtitle")).color;
  pen.textAlign = "right";
  for (const [level, text] of marks) pen.fillText(text, MARGIN.left - 8, yOfLevel(canvas, level));
  const rough = Math.max((view[1] - view[0]) / 8, 1);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  pen.textAlign = "center";
  for (let cycle = Math.ceil(view[0] / step) * step; cycle <= view[1] - step / 4; cycle += step) {
    pen.fillRect(xOfCycle(canvas, cycle), yOfLevel(canvas, 0), 1, 4);
    pen.fillText(count(cycle), xOfCycle(canvas, cycle), yOfLevel(canvas, 0) + 13);
  }
}

// Many transfers may share a pixel, so each column is as high as the share of it that they fill.
function drawTransfers(pen, canvas, transfers) {
  const columns = new Map();
  for (const box of transfers) {
    const [from, to] = [Math.max(box.start, view[0]), Math.min(box.end, view[1])].map((c) => xOfCycle(canvas, c));
    for (let x = Math.floor(from); x < to; x++) {
      if (!columns.has(x)) columns.set(x, new Map());
      const shares = columns.get(x);
      shares.set(box.layer, (shares.get(box.layer) ?? 0) + Math.min(to, x + 1) - Math.max(from, x));
    }
  }
  const floor = yOfLevel(canvas, 0);
  const lane = floor - yOfLevel(canvas, 0.45);
  for (const [x, shares] of columns) {
    let y = floor;
    for (const [layer, share] of shares) {
      setColour(pen, layer);
      y -= share * lane;
      pen.fillRect(x, y, 1, share * lane);
    }
  }
}

function setColour(pen, layer) {
  pen.globalAlpha = chosen === null || layer === chosen ? 1 : 0.25;
  pen.fillStyle = layerColour(layer);
}

function drawChart(chart) {
  const { canvas } = chart;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  drawAxes(pen, chart);
  pen.textAlign = "left";
  const boxes = visible(chart.boxes);
  drawTransfers(pen, canvas, boxes.filter((box) => box.isTransfer));
  for (const box of boxes.filter((box) => !box.isTransfer)) {
    const [x, y, width, height] = rectangle(canvas, box);
    setColour(pen, box.layer);
    pen.fillRect(x, y, width > 3 ? width - 1 : width, height > 3 ? height - 1 : height);
    if (box.name && height > 13 && width > 40 && pen.measureText(box.name).width < width - 8) {
      pen.fillStyle = "#fff";
      pen.fillText(box.name, x + 4, y + height / 2);
    }
  }
}

const drawCharts = () => CHARTS.forEach(drawChart);

function boxUnder({ canvas, boxes }, { offsetX, offsetY }) {
  return visible(boxes).findLast((box) => {
    const [x, y, width, height] = rectangle(canvas, box);
    return offsetX >= x - 1 && offsetX <= x + width + 1 && offsetY >= y && offsetY <= y + height;
  });
}

function zoom(from, to) {
  const [start, end] = [Math.max(Math.min(from, to), 0), Math.min(Math.max(from, to), data.total.cycles)];
  if (end - start >= 1) view = [start, end];
  drawCharts();
}

for (const chart of CHARTS) {
  const { canvas } = chart;
  let pressedAt = 0;
  canvas.onmousedown = (event) => (pressedAt = event.offsetX);
  canvas.onclick = (event) => {
    if (Math.abs(event.offsetX - pressedAt) > 4) zoom(cycleAtX(canvas, pressedAt), cycleAtX(canvas, event.offsetX));
    else choose(boxUnder(chart, event)?.layer ?? null);
  };
  canvas.ondblclick = () => zoom(0, data.total.cycles);
  canvas.onmouseleave = (event) => showTip(event);
  canvas.onmousemove = (event) => {
    const box = boxUnder(chart, event);
    showTip(event, box && chart.describe(box).filter(Boolean).join("\n"));
  };
}

addEventListener("resize", drawCharts);
drawNowAndOnChoice(drawCharts);
