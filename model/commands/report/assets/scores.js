// The table of scores. A column's intervals are drawn on one scale, so that overlaps can be seen.

function showScores({ runs, baselines, metrics, task }) {
  const decimals = task.name === "captioning" ? 3 : 2;
  const scales = metrics.map(({ key }) => {
    const scores = [...runs, ...baselines].map((system) => system.scores[key]).filter(Boolean);
    const ends = scores.flatMap(({ low, value, high }) => [low, value, high]);
    const [least, most] = [Math.min(...ends), Math.max(...ends)];
    return (value) => (most > least ? (value - least) / (most - least) : 0.5);
  });
  const row = (system, attributes, ...head) =>
    html(
      "tr",
      attributes,
      html("th", { scope: "row" }, head),
      metrics.map(({ key }, column) => scoreCell(system.scores[key], scales[column], decimals)),
    );
  const heads = metrics.map(({ title }) => html("th", { scope: "col" }, title));
  const body = html(
    "tbody",
    {},
    runs.map((run, index) => row(run, { style: runColour(index) }, runName(run, index))),
    baselines.map((each) => row(each, { class: "baseline" }, each.name, html("small", {}, verbatim(each.detail)))),
  );
  byId("scores")
    .querySelector("table")
    .append(html("thead", {}, html("tr", {}, html("td"), heads)), body);
}

function scoreCell(score, scale, decimals) {
  if (!score) return html("td", { class: "muted" }, "–");
  const { value, low, high } = score;
  const places = { "--low": percent(scale(low)), "--value": percent(scale(value)), "--high": percent(scale(high)) };
  return html(
    "td",
    {},
    html("strong", {}, value.toFixed(decimals)),
    html("small", {}, `${low.toFixed(decimals)} to ${high.toFixed(decimals)}`),
    html("div", { class: "interval", style: places }),
  );
}
