// The data, and the pieces that the matrix and a case share. Text enters the page only as text nodes.

const $ = (selector) => document.querySelector(selector);
const index = JSON.parse($("#index").textContent);
const faults = index.faults.map(([key, title, record]) => ({ key, title, record }));
const states = index.states.map(([outcome, verdict, kernel, stale, changes, own, features]) => ({
  outcome, verdict, kernel, stale, changes,
  faults: own.map((number) => faults[number]),
  features, // null, unless this provider's run defined the case in its own way
  backends: kernel ? kernel.split("+").map((each) => each.split("; harness: ")[0]) : [],
  failed: ["new", "known", "advisory"].includes(outcome),
}));
const rows = index.rows.map(([id, op, features, cells], position) => ({
  id, op, position, texts: [],
  features: features.map((number) => index.features[number]),
  cells: cells.map((number) => states[number]),
}));

// The matrix does not wait for these: only a search, the margin filter and an open case do.
const details = (async () => {
  const text = atob($("#details").textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
})();

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

// The filters and the open case live in the URL's fragment, and nowhere else.
const readState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const address = (state) => "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value));

const SIGNS = { pass: "✓", body: "ƒ", weak: "~", new: "✗", known: "✗", advisory: "✗", unsupported: "⊘", untested: "" };

function verdictCell(tag, attributes, cell, ...notes) {
  const qualifier = ["known", "advisory", "weak"].includes(cell.outcome) && cell.outcome;
  const small = [qualifier, cell.stale && "stale known", ...notes].filter(Boolean).join(" · ");
  return element(
    tag,
    { ...attributes, class: `cell ${cell.outcome}${cell.stale ? " stale" : ""}` },
    `${SIGNS[cell.outcome]} ${cell.verdict} `,
    small && element("small", {}, small),
  );
}
