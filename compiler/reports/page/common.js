// What the page's parts share. Users' text only ever enters the page as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const PALETTE = ["#3572c6", "#e08a1e", "#2f9e6b", "#c9485b", "#8562c2", "#1f9fb5", "#a3862b", "#cf62a8"];
const GREY = "#9aa3b1";

const byId = (id) => document.getElementById(id);
const count = (n) => Math.round(n).toLocaleString("en-US");
const percent = (share) => (share === null ? "" : `${(100 * share).toFixed(1)}%`);
const layerColour = (layer) => (layer === null ? GREY : PALETTE[layer % PALETTE.length]);
const layerName = (layer) => data.layers[layer]?.name ?? "";

function bytes(n) {
  if (n < 10240) return `${count(n)} B`;
  return n < 10 * 2 ** 20 ? `${count(n / 1024)} KiB` : `${count(n / 2 ** 20)} MiB`;
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("roofline").namespaceURI, tag), attributes, children);

function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY + 14}px`;
}

// One layer may be chosen. Every part redraws itself when the choice changes.
let chosen = null;
const redraws = [];

function choose(layer) {
  chosen = layer === chosen ? null : layer;
  for (const redraw of redraws) redraw();
}

function drawNowAndOnChoice(draw) {
  redraws.push(draw);
  draw();
}
