// Each run's confusion matrix, with the precision and recall of each label.

function showLabels({ runs }) {
  byId("labels").append(...runs.map((run, index) => run.matrix && matrixCard(run, index)).filter(Boolean));
}

function matrixCard(run, index) {
  const { columns, rows, notes } = run.matrix;
  const share = (value) => (value === null ? "–" : value.toFixed(2));
  const cell = ({ label, clips }, count, column) =>
    html(
      "td",
      {
        class: columns[column] === label ? "right" : "wrong",
        style: { "--share": percent(count / clips) },
        title: `${isolated(label)} as ${isolated(columns[column])}: ${counted(count, "clip")}`,
      },
      count ? grouped(count) : "",
    );
  const line = (row) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, verbatim(row.label)),
      [grouped(row.clips), share(row.precision), share(row.recall)].map((text) => html("td", {}, text)),
      row.counts.map((count, column) => cell(row, count, column)),
    );
  const heads = [...["clips", "precision", "recall"], ...columns].map((text) =>
    html("th", { scope: "col" }, verbatim(text)),
  );
  const table = html(
    "table",
    {},
    html("caption", {}, runName(run, index)),
    html("thead", {}, html("tr", {}, html("td"), heads)),
    html("tbody", {}, rows.map(line)),
  );
  return html("div", { class: "card scrolls", tabindex: 0 }, table, notes.map(caveat));
}
