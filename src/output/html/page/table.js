// A table that sorts and filters, and shows its rows some at a time.
/* global el, button, count */
/* exported table */

// A column is {title, value(row), show(value, row)?, text?, bar?}. `sortBy` is a column's index.
function table(name, columns, rows, sortBy, firstRows = 12) {
  const state = { column: sortBy, down: !columns[sortBy].text && !columns[sortBy].rising };
  let limit = firstRows;
  const body = el("tbody", {});
  const status = el("span", { class: "note", role: "status" });
  const more = button("Show more", () => {
    limit *= 4;
    fill();
  });
  const filter = el("input", {
    type: "search", placeholder: "Filter", "aria-label": `Filter ${name}`, input: fill,
  });
  const headings = columns.map((column, i) =>
    el("th", { scope: "col", class: column.text ? "text" : null }, button(column.title, () => {
      state.down = state.column === i ? !state.down : !column.text;
      state.column = i;
      fill();
    })));
  const largest = columns.map((column) => column.bar && Math.max(...rows.map(column.value)));

  function cell(row, column, i) {
    const value = column.value(row);
    const shown = value === null ? "–" : (column.show || String)(value, row);
    const made = el("td", { class: column.text ? "text" : null },
      column.text ? el("span", { title: value }, shown) : shown);
    if (!column.text && value !== null) made.dataset.value = value;
    if (largest[i] > 0) made.style.setProperty("--bar", `${(100 * value) / largest[i]}%`);
    return made;
  }

  function order(a, b) {
    const [x, y] = [a, b].map(columns[state.column].value);
    if (x === null || y === null) return (x === null) - (y === null);
    return (x < y ? -1 : Number(x > y)) * (state.down ? -1 : 1);
  }

  function fill() {
    const wanted = filter.value.trim().toLowerCase();
    const matches = (row) => columns.some((column) => (column.text || column.rising) &&
      String(column.value(row) === null ? "" : column.value(row)).toLowerCase().includes(wanted));
    const found = rows.filter(matches).sort(order);
    const shown = found.slice(0, limit);
    body.replaceChildren(...shown.map((row) =>
      el("tr", {}, columns.map((column, i) => cell(row, column, i)))));
    headings.forEach((heading, i) => {
      const direction = state.down ? "descending" : "ascending";
      heading.setAttribute("aria-sort", i === state.column ? direction : "none");
    });
    more.hidden = shown.length === found.length;
    status.textContent =
      shown.length === rows.length ? "" : `${count(shown.length)} of ${count(rows.length)} rows`;
  }

  fill();
  return el("div", { class: "table", "data-table": name },
    rows.length > 5 && el("div", { class: "controls" }, filter, status, more),
    el("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": name },
      el("table", {}, el("thead", {}, el("tr", {}, headings)), body)));
}
