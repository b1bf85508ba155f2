// The matrix of cases by providers, its filters, and the URL that holds them.

const PAGE_ROWS = 50;
const form = $("#filters");
const dialog = $("#case");
const body = $("#matrix tbody");
const fields = [...form.elements].filter((field) => field.name);

const urgency = (cell) =>
  cell.changes.includes("regressed") ? 0 : cell.outcome === "new" || cell.stale ? 1 : cell.failed ? 2 : cell.verdict === "pass" ? 3 : 4;

function shows(show, cell, result) {
  if (show.startsWith("change-")) return cell.changes.includes(show.slice("change-".length));
  if (show === "near") return cell.verdict === "pass" && Number(result.ratio) > 0.5;
  if (show === "failed" || show === "stale") return cell[show];
  return !show || show === "differs" || cell.outcome === show;
}

// Providers that did not judge a case do not disagree about it.
const differs = (row) =>
  new Set(row.cells.filter((cell) => cell.failed || cell.verdict === "pass").map((cell) => cell.verdict)).size > 1;

function searchText(row, detail) {
  const said = detail.results.flatMap((result) => [result.message, result.diagnosis, result.known_reason]);
  const cells = row.cells.flatMap((cell) => [cell.kernel, cell.failed ? cell.verdict : ""]);
  return [row.id, row.op, ...row.features, detail.why, detail.file, ...detail.links, ...said, ...cells].join("\n").toLowerCase();
}

// The provider, backend and outcome must hold for one and the same cell of a row.
function select({ q = "", show = "", provider, op, feature, backend }, loaded) {
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const found = [];
  for (const row of rows) {
    if ((op && row.op !== op) || (feature && !row.features.includes(feature))) continue;
    if (show === "differs" && !differs(row)) continue;
    const detail = loaded?.[row.position];
    if (!words.every((word) => (row.text ??= searchText(row, detail)).includes(word))) continue;
    const cells = row.cells.filter((cell, x) =>
      (!provider || index.providers[x] === provider) &&
      (!backend || cell.backends.includes(backend)) &&
      shows(show, cell, detail?.results[x]));
    if (cells.length) found.push({ row, rank: Math.min(...cells.map(urgency)) });
  }
  return found.sort((a, b) => a.rank - b.rank).map(({ row }) => row);
}

function rowView(row) {
  const opens = (on) => ({ href: address({ case: row.id, on }), "data-open": "", tabindex: -1 });
  const cells = row.cells.map((cell, x) =>
    element("td", {}, verdictCell("a", opens(index.providers[x]), cell, cell.kernel,
      ...cell.changes.map((kind) => index.kinds[kind].toLowerCase()))));
  return element("tr", {}, element("th", { scope: "row" }, element("a", { ...opens(), class: "id" }, row.id)), cells);
}

let selected = [];
let drawnFilters;

function drawMore() {
  body.append(...selected.slice(body.rows.length, body.rows.length + PAGE_ROWS).map(rowView));
  $("#more").hidden = body.rows.length === selected.length;
  if (!body.querySelector("[tabindex='0']")) body.querySelector("a")?.setAttribute("tabindex", 0);
}

async function draw() {
  const wanted = readState();
  const hash = location.hash;
  const loaded = wanted.q || wanted.show === "near" || wanted.case ? await details : null;
  if (hash !== location.hash) return; // a later call has taken over
  const filters = JSON.stringify(fields.map((field) => wanted[field.name]));
  const row = rows.find(({ id }) => id === wanted.case);
  if (!row) dialog.close();
  if (filters !== drawnFilters) {
    drawnFilters = filters;
    for (const field of fields) {
      const value = wanted[field.name] ?? "";
      // A link from another report may name a value that this one lacks. Show why nothing matches.
      if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
      if (field.value !== value) field.value = value;
    }
    selected = select(wanted, loaded);
    body.replaceChildren();
    $("#cases .scroll").scrollTop = 0;
    drawMore();
    $("#found").textContent = `${selected.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} cases`;
  }
  if (row) {
    const named = index.providers.indexOf(wanted.on ?? wanted.provider);
    const ranks = row.cells.map(urgency);
    dialog.replaceChildren(caseView(row, loaded[row.position], named < 0 ? ranks.indexOf(Math.min(...ranks)) : named));
    if (dialog.open) dialog.querySelector("[aria-pressed=true]")?.focus();
    else dialog.showModal();
  }
}

function go(state, method = "pushState") {
  history[method](null, "", address(state));
  return draw();
}

function jump(id) {
  $(`#${id} h2`).focus({ preventScroll: true });
  $(`#${id}`).scrollIntoView();
}

const choices = {
  provider: index.providers,
  op: [...new Set(rows.map((row) => row.op))].filter(Boolean).sort(),
  feature: index.features.toSorted(),
  backend: [...new Set(states.flatMap((cell) => cell.backends))].sort(),
};
for (const [name, values] of Object.entries(choices)) form[name].append(...values.map((value) => new Option(value, value)));

form.oninput = () => go(Object.fromEntries(new FormData(form)), "replaceState");
form.onsubmit = (event) => event.preventDefault();
$("#clear").onclick = () => go({});
$("#more").onclick = drawMore;
new IntersectionObserver(([entry]) => entry.isIntersecting && drawMore(), { root: $("#cases .scroll"), rootMargin: "300px" }).observe($("#more"));
dialog.onclose = () => !dialog.open && readState().case && go({ ...readState(), case: "", on: "" }, "replaceState");
dialog.onmousedown = (event) => event.clientX < dialog.getBoundingClientRect().left && dialog.close();
$("#theme").onclick = () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
};

document.addEventListener("click", async (event) => {
  const target = event.target.closest("a[href^='#'], [data-jump], [data-on]");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if ("jump" in target.dataset) return jump(target.dataset.jump);
  if ("on" in target.dataset) return go({ ...readState(), on: target.dataset.on }, "replaceState");
  const state = Object.fromEntries(new URLSearchParams(target.hash.slice(1)));
  if ("open" in target.dataset) return go({ ...readState(), on: "", ...state }); // keeps the filters
  await go(state);
  jump("cases");
});
addEventListener("hashchange", draw);
draw().then(() => fields.some((field) => field.value) && $("#cases").scrollIntoView());
