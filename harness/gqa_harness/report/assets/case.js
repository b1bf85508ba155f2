// One case, in a dialog.

function webLink(text) {
  // Any other scheme, such as javascript:, stays text.
  return /^https?:\/\//i.test(text) ? element("a", { href: text, rel: "noreferrer" }, text) : text;
}

function copyable(title, text) {
  if (!text) return null;
  const button = element("button", { "aria-label": `Copy: ${title}` }, "Copy");
  const block = element("pre", {}, text);
  button.onclick = async () => {
    getSelection().selectAllChildren(block); // a page served over plain HTTP has no clipboard
    await navigator.clipboard?.writeText(text);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
  return [element("div", { class: "titled" }, element("h3", {}, title), button), block];
}

// For each band of a heat map: its sign, so that colour is not needed, and its meaning.
const BANDS = new Map([
  ...index.bands.map((edge, band) => [`${band}`, [["", "", "", "·", "+", "*"][band], `≤ ${edge}`]]),
  [`${index.bands.length}`, ["#", `> ${index.bands.at(-1)}`]],
  ["x", ["!", "not finite"]],
  ["-", ["", "unspecified"]],
]);

function heatMap(map) {
  const patch = (band, y, x) => {
    const [sign, meaning] = BANDS.get(band);
    const title = `${map.row_axis} ${map.rows[y]}, head ${map.columns[x]}: ${meaning}`;
    return element("td", { "data-band": band, title }, sign);
  };
  const head = element("tr", {}, ["", ...map.columns].map((label) => element("th", {}, label)));
  const body = map.bands.map((bands, y) =>
    element("tr", {}, element("th", { scope: "row" }, map.rows[y]), [...bands].map((band, x) => patch(band, y, x))));
  const long = map.columns.some((label) => label.length > 3);
  return element("figure", {},
    element("figcaption", {}, element("b", { class: "id" }, map.tensor), ` by ${map.row_axis} (down) and head (across)`),
    element("table", { class: long ? "heat long" : "heat" }, element("thead", {}, head), element("tbody", {}, body)));
}

function worstElements(worst) {
  const line = (tag, texts) =>
    element("tr", {}, texts.map((text, x) => element(tag, { class: x ? "count" : "" }, text)));
  return element("table", { id: "worst" },
    element("thead", {}, line("th", ["Element", "Seen", "Due", "Bound"])),
    element("tbody", {}, worst.map((texts) => line("td", texts))));
}

function resultView(cell, result) {
  const facts = [
    ["Verdict", cell.verdict + (result.advisory ? " (advisory)" : "")],
    ["In the baseline", result.before],
    ["Step", result.step?.toString()],
    ["Backend", cell.kernel],
    ["Error over bound", result.ratio],
    ["In each step", result.steps],
    ["Reference", result.reference],
  ].filter(([, value]) => value);
  const known = cell.stale ? "Stale known failure: its entry names another verdict. " : result.known && "Known failure. ";
  const legend = [...BANDS].map(([band, [sign, meaning]]) =>
    element("span", {}, element("span", { "data-band": band }, sign), meaning));
  return [
    element("dl", {}, facts.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)))),
    known && element("p", { class: "banner" }, element("b", {}, known), result.known_reason, " ", webLink(result.known_link ?? "")),
    result.warning && element("p", { class: "banner" }, element("b", {}, "Caution: "), result.warning),
    result.diagnosis && element("p", { class: "banner diagnosis" }, element("b", {}, "Diagnosis: "), result.diagnosis),
    result.message && element("pre", {}, result.message),
    result.worst && [element("h3", {}, "Worst elements"), worstElements(result.worst)],
    result.maps && [
      element("h3", {}, "Error over bound"),
      element("p", { class: "legend" }, legend),
      element("div", { class: "maps" }, result.maps.map(heatMap)),
    ],
    copyable("Repeat it", result.command),
  ];
}

function caseView(row, detail, column) {
  const result = detail.results[column] ?? {};
  const about = result.definition ?? { ...row, ...detail };
  const close = element("button", { id: "close" }, "Close");
  close.onclick = () => $("#case").close();
  const tabs = row.cells.map((cell, x) =>
    element("button", { "aria-pressed": x === column, "data-on": index.providers[x] },
      index.providers[x], verdictCell("span", {}, cell)));
  return element("div", {},
    element("header", {}, element("h2", { id: "case-title" }, row.id), close),
    element("p", { class: "quiet" }, [about.op, about.file && `${about.file}:${about.line ?? 0}`].filter(Boolean).join(" · ")),
    about.why && element("p", {}, about.why),
    about.links?.map((link) => element("p", {}, webLink(link))),
    element("div", { class: "chips" }, about.features?.map((feature) => element("a", { href: address({ feature }) }, feature))),
    element("div", { class: "tabs", role: "group", "aria-label": "Provider" }, tabs),
    result.definition && element("p", { class: "banner" }, "This run defined the case differently from the others. Its own definition is shown."),
    row.cells[column] && resultView(row.cells[column], result),
    copyable("The case", about.yaml));
}
