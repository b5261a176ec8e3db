// MACs a cycle against MACs a byte of DMA, on logarithmic axes, under the machine's two limits.

function drawRoofline() {
  const { peak_macs: peak, dma_bytes_per_cycle: bandwidth } = data.machine;
  const [left, right, top, bottom] = [44, 404, 16, 292];
  const [fewestPerByte, mostPerByte, slowest, fastest] = [1 / 16, 4096, 1 / 4, 2 * peak];
  const scale = (low, high, from, to) => (value) =>
    from + ((to - from) * Math.log(Math.min(Math.max(value, low), high) / low)) / Math.log(high / low);
  const x = scale(fewestPerByte, mostPerByte, left, right);
  const y = scale(slowest, fastest, bottom, top);
  const label = (text, atX, atY, anchor, more) =>
    svg("text", { x: atX, y: atY, "text-anchor": anchor, ...more }, text);
  const tick = (value) => (value < 1 ? `1/${1 / value}` : String(value));

  const parts = [];
  for (let value = fewestPerByte; value <= mostPerByte; value *= 4) {
    parts.push(svg("line", { class: "grid", x1: x(value), x2: x(value), y1: top, y2: bottom }));
    parts.push(label(value === mostPerByte ? "more" : tick(value), x(value), bottom + 15, "middle"));
  }
  for (let value = slowest; value <= fastest; value *= 4) {
    parts.push(svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }));
    parts.push(label(tick(value), left - 6, y(value) + 4, "end"));
  }
  const roof = [fewestPerByte, peak / bandwidth, mostPerByte].map(
    (perByte) => `${x(perByte)},${y(Math.min(peak, perByte * bandwidth))}`,
  );
  parts.push(
    svg("polyline", { class: "roof", points: roof.join(" ") }),
    label(`peak: ${peak}`, x(peak / bandwidth) - 8, y(peak) - 2, "end"),
    label("MACs a byte of DMA", (left + right) / 2, bottom + 32, "middle"),
    label("MACs a cycle", -(top + bottom) / 2, 10, "middle", { transform: "rotate(-90)" }),
  );

  const largestFirst = [...data.layers.entries()].sort(([, a], [, b]) => b.cycles - a.cycles);
  for (const [index, layer] of largestFirst.filter(([, layer]) => layer.macs && layer.cycles)) {
    const speed = layer.macs / layer.cycles;
    parts.push(
      svg("circle", {
        class: index === chosen ? "chosen" : "",
        cx: x(layer.macs / layer.dma_bytes),
        cy: y(speed),
        r: 3 + 12 * Math.sqrt(layer.cycles / data.total.cycles),
        fill: layerColour(index),
        onclick: () => choose(index),
        onmousemove: (event) => showTip(event, `${layer.name}\n${speed.toFixed(1)} MACs a cycle`),
        onmouseleave: (event) => showTip(event),
      }),
    );
  }
  byId("roofline").replaceChildren(...parts);
}

drawNowAndOnChoice(drawRoofline);
