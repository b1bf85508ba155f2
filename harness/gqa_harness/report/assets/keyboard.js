// A table is one stop for Tab, however many links it holds. Arrow keys move inside it.

const STOPS = "tbody :is(a, summary)";
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function neighbour(table, from, [down, across]) {
  if (across) {
    const stops = [...from.closest("tr").querySelectorAll(STOPS)];
    return stops[stops.indexOf(from) + across];
  }
  const x = from.closest("td, th").cellIndex;
  const row = table.rows[from.closest("tr").rowIndex + down];
  for (let next = row; next; next = table.rows[next.rowIndex + down]) {
    const stop = next.cells[x]?.querySelector(STOPS) ?? next.querySelector(STOPS);
    if (stop && !next.hidden) return stop;
  }
}

function resetStops(table) {
  const stops = [...table.querySelectorAll(STOPS)];
  const first = stops.find((stop) => !stop.closest("tr").hidden);
  for (const stop of stops) stop.tabIndex = stop === first ? 0 : -1;
}

for (const table of document.querySelectorAll("[data-grid]")) {
  resetStops(table);
  table.parentElement.tabIndex = -1; // or Firefox makes the box that scrolls a second stop
  table.addEventListener("focusin", ({ target }) => {
    table.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    target.tabIndex = 0;
    if (!target.matches(":focus-visible")) return; // a click must not move what it aims at
    // The browser takes what lies under the sticky header for visible.
    table.parentElement.style.scrollPaddingTop = `${table.tHead.offsetHeight + 4}px`;
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
  table.addEventListener("keydown", (event) => {
    if (!(event.key in MOVES) || event.altKey || event.metaKey) return;
    event.preventDefault();
    neighbour(table, event.target, MOVES[event.key])?.focus();
  });
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || dialog.open || event.target.matches("input")) return;
  event.preventDefault();
  jump("cases");
  form.q.focus();
});
