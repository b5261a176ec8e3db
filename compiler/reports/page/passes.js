// The IR after each pass, with what the pass changed, and last the bundles with their cycles.

// Values are renumbered by every pass, which is not a change.
const essence = (line) => line.replace(/[%!]\d+|#loc\d+/g, "%").trim();

// The lines that two texts have in common, as pairs of indices, by Hunt and Szymanski's method.
function commonLines(before, after) {
  const places = new Map();
  before.map(essence).forEach((line, i) => (places.get(line) ?? places.set(line, []).get(line)).push(i));
  const tails = []; // tails[k] ends the best common sequence of k + 1 lines found so far
  after.map(essence).forEach((line, j) => {
    for (const i of places.get(line)?.toReversed() ?? []) {
      let [low, high] = [0, tails.length];
      while (low < high) {
        const middle = (low + high) >> 1;
        if (tails[middle].i < i) low = middle + 1;
        else high = middle;
      }
      if (tails[low]?.i !== i) tails[low] = { i, j, previous: tails[low - 1] };
    }
  });
  const pairs = [];
  for (let link = tails.at(-1); link; link = link.previous) pairs.push([link.i, link.j]);
  return pairs.reverse();
}

function differences(before, after) {
  const lines = [];
  let [i, j] = [0, 0];
  for (const [nextI, nextJ] of [...commonLines(before, after), [before.length, after.length]]) {
    while (i < nextI) lines.push({ kind: "removed", text: `- ${before[i++]}` });
    while (j < nextJ) lines.push({ kind: "added", text: `+ ${after[j++]}` });
    if (j < after.length) lines.push({ kind: "", text: `  ${after[j]}` });
    [i, j] = [i + 1, j + 1];
  }
  return lines;
}

// A stage whose text is null left the IR as it was.
const textOf = (index) => data.stages.findLast((stage, i) => i <= index && stage.text !== null).text.split("\n");

function stageLines(index) {
  const plain = (note) => [textOf(index).map((text) => ({ kind: "", text: `  ${text}` })), note];
  const [stage, previous] = [data.stages[index], data.stages[index - 1]];
  if (stage.language !== previous?.language) return plain(`The program as .${stage.language}.`);
  if (stage.text === null) return plain("This pass changed nothing.");
  const lines = differences(textOf(index - 1), textOf(index));
  const total = (kind) => count(lines.filter((line) => line.kind === kind).length);
  return [lines, `${total("added")} lines added, ${total("removed")} removed.`];
}

function bundleLines() {
  const columns = (...figures) => figures.map((figure) => figure.padStart(11)).join("");
  const hottest = data.bundles.reduce((most, bundle) => Math.max(most, bundle.cycles), 1);
  const lines = [{ kind: "label", text: columns("bundle", "issued", "cycles") }];
  data.bundles.forEach(({ labels, issues, cycles, text, layer }, address) => {
    for (const label of labels) lines.push({ kind: "label", text: `${label}:` });
    lines.push({
      kind: layer !== null && layer === chosen ? "chosen" : "",
      text: `${columns(String(address), count(issues), count(cycles))}   ${text}`,
      style: `background-image: linear-gradient(90deg, #e08a1e66 ${(34 * cycles) / hottest}ch, transparent 0)`,
    });
  });
  return [lines, "Each bundle, how often it issued, and its cycles with their stalls."];
}

const BUNDLES = data.stages.length;
let shownStage = data.stages.length ? 0 : BUNDLES;

function showStage(index) {
  shownStage = index;
  const [lines, note] = index === BUNDLES ? bundleLines() : stageLines(index);
  const rows = document.createDocumentFragment();
  for (const { kind, text, style = "" } of lines) rows.append(html("div", { class: kind, style }, text));
  const code = byId("code");
  code.replaceChildren(rows);
  const first = code.querySelector(".added, .removed, .chosen") ?? code.firstChild;
  code.scrollTop = first.offsetTop - code.firstChild.offsetTop - 60;
  byId("stage-note").textContent = note;
  [...byId("stages").children].forEach((button, i) => button.setAttribute("aria-current", i === index));
}

[...data.stages, { name: "bundles" }].forEach(({ name, text }, index) => {
  const attributes = { class: text === null ? "same" : "", onclick: () => showStage(index) };
  byId("stages").append(html("button", attributes, name));
});
redraws.push(() => shownStage === BUNDLES && showStage(BUNDLES));
showStage(shownStage);
