// Uses the profile page as a reader would, and leaves what it saw in the document for test_page.py.

const seen = { errors: [] };
addEventListener("error", (event) => seen.errors.push(event.message));

function visit() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const column = (n) => all(`#layers td:nth-child(${n})`).map((cell) => cell.textContent);
  const number = (text) => Number(text.replaceAll(",", ""));
  const press = (selector, text) => all(selector).find((b) => b.textContent === text).click();

  seen.title = document.title;
  seen.names = column(2);
  press("th button", "cycles");
  seen.descending = column(6).map(number);
  press("th button", "cycles");
  seen.ascending = column(6).map(number);

  const enter = (name, value) => {
    form[name].value = value;
    form[name].dispatchEvent(new Event("input", { bubbles: true }));
    return Object.fromEntries(column(2).map((name, i) => [name, number(column(6)[i])]));
  };
  seen.grouped = enter("group", "operator");
  enter("group", "");
  seen.top = enter("top", "1");
  enter("top", "");
  seen.filtered = enter("filter", "=1+1");
  enter("filter", "");

  const lane = all("#timeline")[0];
  const [left, top] = [MARGIN.left, yOfLevel(lane, 0.45)];
  const area = lane.getContext("2d").getImageData(left, top, plotWidth(lane), yOfLevel(lane, 0) - top).data;
  seen.dmaShare = area.reduce((sum, value, i) => sum + (i % 4 === 3 ? value : 0), 0) / 255 / (area.length / 4);

  seen.circles = all("circle").length;
  seen.painted = all("canvas").map((canvas) => {
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    return pixels.filter((value, i) => i % 4 === 3 && value > 0).length / (pixels.length / 4);
  });

  const [timeline] = all("#timeline");
  const mouse = (kind, x) => timeline.dispatchEvent(new MouseEvent(kind, { clientX: x }));
  mouse("mousedown", 300);
  mouse("click", 500);
  seen.zoomed = view;
  mouse("dblclick", 500);
  seen.unzoomed = view;

  seen.stages = all("#stages button").map((button) => button.textContent);
  seen.changedLines = 0;
  for (const button of all("#stages button")) {
    button.click();
    seen.changedLines += all("#code .added").length;
  }
  const bundles = all("#code div:not(.label)").map((line) => line.textContent.trim().split(/ +/));
  seen.bundleCycles = bundles.reduce((sum, words) => sum + number(words[2]), 0);
  seen.difference = differences(["a", "b", "%1 = c", "a"], ["a", "%2 = c", "d", "a"]).map((l) => l.text);

  all("#layers tbody tr").find((row) => row.textContent.includes("=1+1")).click();
  seen.chosen = {
    rows: all("tr.chosen").length,
    circles: all("circle.chosen").length,
    bundles: all("#code .chosen").length,
  };
}

addEventListener("load", () => {
  try {
    visit();
  } catch (error) {
    seen.errors.push(String(error));
  }
  const output = document.createElement("output");
  output.id = "seen";
  output.textContent = JSON.stringify(seen);
  document.body.append(output);
});
