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
    getSelection().selectAllChildren(block);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // the browser may refuse, and over plain HTTP there is no clipboard
    }
  };
  return [element("div", { class: "titled" }, element("h3", {}, title), button), block];
}

// For each band of a heat map: its sign, so that colour is not needed, and its meaning.
const BANDS = new Map([
  ...index.bands.map((edge, band) => [`${band}`, [["", "", "", "·", "+", "*"][band], `≤ ${edge}`]]),
  [`${index.bands.length}`, ["#", `> ${index.bands.at(-1)}`]],
  ["=", ["≠", "must be exact"]],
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
    element("p", { class: "cue", hidden: "" }, "Scroll sideways for more heads →"),
    element("div", { class: "scroll" },
      element("table", { class: long ? "heat long" : "heat" }, element("thead", {}, head), element("tbody", {}, body))));
}

function markHiddenHeads() {
  for (const box of document.querySelectorAll(".maps .scroll")) box.previousSibling.hidden = box.scrollWidth <= box.clientWidth;
}
addEventListener("resize", markHiddenHeads);

function worstElements(worst) {
  const line = (tag, texts) =>
    element("tr", {}, texts.map((text, x) => element(tag, { class: x ? "count" : "" }, text)));
  return element("table", { id: "worst" },
    element("thead", {}, line("th", ["Element", "Seen", "Due", "Bound"])),
    element("tbody", {}, worst.map((texts) => line("td", texts))));
}

const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? element("code", {}, part) : part));

// A finding's least case, if it failed here with that fault. An id as written stands for its variants.
function leastCase(id, fault) {
  for (const row of rows.filter((each) => each.id === id || each.id.startsWith(`${id}[`))) {
    const x = row.cells.findIndex((cell) => cell.faults.includes(fault));
    if (x >= 0) return element("a", { href: address({ case: row.id, on: index.providers[x] }), "data-open": "" }, id);
  }
  return element("code", {}, id);
}

function recordView(fault) {
  const { record } = fault;
  const lines = [
    [element("b", {}, `${record.owner}: ${record.kind}. `), withCode(record.rule)],
    `Seen on ${record.seen}.${record.not_seen && ` Not seen on ${record.not_seen}.`}`,
    record.cases.length > 0 && ["Least case: ", record.cases.map((id) => [leastCase(id, fault), " "])],
    ...record.text.map(withCode),
    ...record.links.map(webLink),
  ];
  return element("ul", { class: "finding" }, lines.filter(Boolean).map((line) => element("li", {}, line)));
}

function knownView(cell, result) {
  const gone = cell.stale ? "Stale known failure: its entry names another verdict. " : result.mended_known && "Known failure, mended here. ";
  const recorded = cell.faults.filter((fault) => fault.record);
  const label = gone || (result.known ? "Known failure. " : recorded.length > 0 && "A recorded fault, not excused in this run. ");
  if (!label) return null;
  return element("div", { class: "banner", id: "known" },
    element("b", {}, label), recorded.length === 0 && [result.known_reason, " ", webLink(result.known_link ?? "")],
    recorded.map((fault) => element("details", {},
      element("summary", {}, `Finding: ${fault.title}`), recordView(fault),
      element("p", {}, element("a", { href: address({ fault: fault.key }) }, "All its cases")))));
}

function causeView(cell, result, x) {
  const unexplained = cell.outcome === "new" && cell.verdict === "wrong";
  const feature = (name) => element("a", { href: address({ feature: name, provider: index.providers[x] }) }, name);
  const suspects = result.suspects?.map(([[first, second], failed, judged]) =>
    element("p", {}, element("b", {}, "Suspect: "), feature(first), second && [" with ", feature(second)],
      `. ${failed} of the ${judged} judged cases with ${second ? "both" : "it"} fail.`));
  const lines = [
    (result.diagnosis || unexplained) &&
      element("p", {}, element("b", {}, "Diagnosis: "), result.diagnosis ?? "none. No seeded fault was found to give these values."),
    ...(suspects?.length ? suspects : [unexplained && !result.diagnosis?.includes("matches") && element("p", {}, "No feature stands out among the failures.")]),
  ].filter(Boolean);
  return lines.length > 0 && element("div", { class: "banner diagnosis" }, lines);
}

function resultView(cell, result, x) {
  const facts = [
    ["Verdict", cell.verdict + (result.advisory ? " (advisory)" : "")],
    ["In the baseline", result.before],
    ["Step", result.step?.toString()],
    ["Backend", cell.kernel],
    ["Error over bound", result.ratio],
    ["In each step", result.steps],
    ["Reference", result.reference],
  ].filter(([, value]) => value);
  const inUse = (band) => !"=x".includes(band) || result.maps?.some((map) => map.bands.join("").includes(band));
  const legend = [...BANDS].filter(([band]) => inUse(band)).map(([band, [sign, meaning]]) =>
    element("span", {}, element("span", { "data-band": band }, sign), meaning));
  return [
    element("dl", {}, facts.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)))),
    knownView(cell, result),
    result.warning && element("p", { class: "banner" }, element("b", {}, "Caution: "), result.warning),
    causeView(cell, result, x),
    result.message && element("pre", {}, result.message),
    result.worst && [element("h3", {}, "Worst elements"), worstElements(result.worst)],
    result.maps && [
      element("h3", {}, "Error over bound"),
      element("p", { class: "legend" }, legend),
      element("div", { class: "maps" }, result.maps.map(heatMap)),
    ],
    copyable("Repeat it", result.command),
    result.next?.map(([purpose, command]) => copyable(purpose, command)),
  ];
}

function caseView(row, detail, column) {
  const result = detail.results[column] ?? {};
  const about = result.definition ?? { ...row, ...detail };
  const close = element("button", { id: "close" }, "Close");
  close.onclick = () => $("#case").close();
  const tabs = row.cells.map((cell, x) => (x < index.own.providers || cell.changes.length > 0) &&
    element("button", { "aria-pressed": x === column, "data-on": index.providers[x] },
      index.providers[x], verdictCell("span", {}, cell)));
  return element("div", {},
    element("header", {}, element("h2", { id: "case-title" }, row.id), close),
    element("p", { class: "quiet" }, [about.op, about.line ? `${about.file}:${about.line}` : about.file].filter(Boolean).join(" · ")),
    about.why && element("p", {}, about.why),
    about.links?.map((link) => element("p", {}, webLink(link))),
    element("div", { class: "chips" }, about.features?.map((feature) => element("a", { href: address({ feature }) }, feature))),
    element("div", { class: "tabs", role: "group", "aria-label": "Provider" }, tabs),
    result.definition && element("p", { class: "banner" }, "This run defined the case differently from the others. Its own definition is shown."),
    row.cells[column] && resultView(row.cells[column], result, column),
    copyable("The case", about.yaml));
}
