// The matrix of cases by providers, and its filters.

const PAGE_ROWS = 50;
// In a search these mean the verdict, and not a message or a reason that has the word.
const VERDICTS = ["pass", "wrong", "refused", "accepted", "crash", "timeout", "unsupported"];
const form = $("#filters");
const body = $("#matrix tbody");
const fields = [...form.elements].filter((field) => field.name);

const urgency = (cell) =>
  cell.changes.includes("regressed") ? 0 : cell.outcome === "new" || cell.stale ? 1 : cell.failed ? 2 : cell.verdict === "pass" ? 3 : 4;
const judged = (cell) => cell.failed || cell.verdict === "pass";
const isChange = (show) => show.startsWith("change-");

function shows(show, cell, result) {
  if (isChange(show)) return cell.changes.includes(show.slice("change-".length));
  if (show === "near") return cell.verdict === "pass" && Number(result.ratio) > 0.5;
  if (show === "failed" || show === "stale") return cell[show];
  return !show || show === "differs" || cell.outcome === show;
}

// One provider's words, so that a search does not find another's.
function searchText(row, detail, x) {
  const [cell, result] = [row.cells[x], detail.results[x]];
  const own = [cell.verdict, cell.kernel, result.message, result.diagnosis, result.known_reason, result.warning];
  if (cell.outcome !== "untested") own.push(index.providers[x], cell.outcome, cell.stale ? "stale known" : "");
  return [row.id, row.op, ...row.features, detail.why, detail.file, ...detail.links, ...own].join("\n").toLowerCase();
}

// The columns to draw. Those that only the baseline has appear with its changes.
function columnsFor({ show = "", provider, versus }) {
  const all = [...index.providers.keys()];
  if (provider && versus) return [provider, versus].map((name) => index.providers.indexOf(name)).filter((x) => x >= 0);
  return isChange(show) ? all : all.slice(0, index.own.providers);
}

// All filters must hold for one and the same cell of a row.
function select(wanted, loaded) {
  const { q = "", provider, versus, op, feature, partners, verdict, backend, fault } = wanted;
  const show = wanted.show || (versus ? "differs" : "");
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const columns = columnsFor(wanted);
  const named = provider || versus;
  const wantsGaps = show === "untested" || isChange(show);
  const found = [];
  for (const row of isChange(show) ? rows : rows.slice(0, index.own.rows)) {
    if (op && row.op !== op) continue;
    const detail = loaded?.[row.position];
    const matching = columns.filter((x) => {
      const cell = row.cells[x];
      return (!named || (index.providers[x] === named && (wantsGaps || cell.outcome !== "untested"))) &&
        (!feature || (cell.features ?? row.features).includes(feature)) &&
        (!backend || cell.backends.includes(backend)) &&
        (!partners || partners.split(",").some((name) => (cell.features ?? row.features).includes(name))) &&
        (!verdict || cell.verdict === verdict) &&
        (!fault || cell.faults.some(({ key }) => key === fault)) &&
        shows(show, cell, detail?.results[x]) &&
        // Providers that did not judge a case do not disagree about it.
        (show !== "differs" || (judged(cell) && columns.some((y) => judged(row.cells[y]) && row.cells[y].verdict !== cell.verdict))) &&
        words.every((word) => VERDICTS.includes(word) ? cell.verdict === word : (row.texts[x] ??= searchText(row, detail, x)).includes(word));
    });
    const [x] = matching.sort((a, b) => urgency(row.cells[a]) - urgency(row.cells[b]));
    if (x !== undefined) found.push({ row, x });
  }
  return found.sort((a, b) => urgency(a.row.cells[a.x]) - urgency(b.row.cells[b.x]));
}

let selected = [];
let drawnColumns = [];

// The name opens the cell for which the filters chose the row.
function rowView({ row, x: chosen }) {
  const opens = (x) => ({ href: address({ case: row.id, on: index.providers[x] }), "data-open": "", tabindex: -1 });
  const cells = drawnColumns.map((x) =>
    element("td", {}, verdictCell("a", opens(x), row.cells[x], row.cells[x].kernel,
      ...row.cells[x].changes.map((kind) => index.kinds[kind].toLowerCase()))));
  return element("tr", {}, element("th", { scope: "row" }, element("a", { ...opens(chosen), class: "id" }, row.id)), cells);
}

function drawMore() {
  body.append(...selected.slice(body.rows.length, body.rows.length + PAGE_ROWS).map(rowView));
  $("#more").hidden = body.rows.length === selected.length;
  if (!body.querySelector("[tabindex='0']")) body.querySelector("a")?.setAttribute("tabindex", 0);
}

function drawMatrix(wanted, loaded) {
  for (const field of fields) {
    const value = wanted[field.name] ?? "";
    // A link from another report may name a value that this one lacks. Show why nothing matches.
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
    if (field.value !== value) field.value = value;
    if (field.options) field.parentElement.hidden = field.options.length === 1;
  }
  [selected, drawnColumns] = [select(wanted, loaded), columnsFor(wanted)];
  $("#matrix thead tr").replaceChildren(...["Case", ...drawnColumns.map((x) => index.providers[x])].map((text) => element("th", {}, text)));
  body.replaceChildren();
  $("#cases .scroll").scrollTop = 0;
  drawMore();
  const chosen = faults.find(({ key }) => key === wanted.fault);
  $("#record").replaceChildren(chosen?.record ? element("div", { class: "banner" }, element("b", {}, chosen.title), recordView(chosen)) : "");
  const [first, ...heads] = $("#matrix thead tr").cells;
  const head = heads[drawnColumns.indexOf(index.providers.indexOf(wanted.provider))] ?? heads[drawnColumns.indexOf(selected[0]?.x)];
  $("#cases .scroll").scrollLeft = head && (wanted.provider || chosen) ? head.offsetLeft - first.offsetWidth : 0;
  const total = isChange(wanted.show ?? "") ? rows.length : index.own.rows;
  const differing = wanted.versus && !wanted.show ? ", on which the verdicts differ" : "";
  $("#found").textContent = `${selected.length.toLocaleString("en")} of ${total.toLocaleString("en")} cases${differing}`;
}

const choices = {
  provider: index.providers,
  versus: index.own.providers > 1 ? index.providers.slice(0, index.own.providers) : [],
  op: [...new Set(rows.map((row) => row.op))].filter(Boolean).sort(),
  feature: index.features.toSorted(),
  backend: [...new Set(states.flatMap((cell) => cell.backends))].sort(),
  verdict: VERDICTS.filter((verdict) => states.some((cell) => cell.verdict === verdict)),
};
form.fault.append(...faults.map(({ key, title }) => new Option(title, key)));
for (const [name, values] of Object.entries(choices)) form[name].append(...values.map((value) => new Option(value, value)));

$("#all-faults")?.addEventListener("click", ({ target }) => {
  for (const line of $("#faults tbody").rows) line.hidden = false;
  target.hidden = true;
});

$("#more").onclick = drawMore;
new IntersectionObserver(([entry]) => entry.isIntersecting && drawMore(), { root: $("#cases .scroll"), rootMargin: "300px" }).observe($("#more"));

$("#find-feature")?.addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  const lines = [...document.querySelectorAll("[data-feature]")];
  for (const line of lines) line.hidden = !words.every((word) => line.cells[0].textContent.toLowerCase().includes(word));
  $("#no-feature").hidden = lines.some((line) => !line.hidden);
  resetStops($("#features table"));
});
