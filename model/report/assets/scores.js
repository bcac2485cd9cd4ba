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
      metrics.map((metric, column) => scoreCell(system, metric, scales[column], decimals)),
    );
  const heads = metrics.map(({ title }) => html("th", { scope: "col" }, title));
  const body = html(
    "tbody",
    {},
    runs.map((run, index) => row(run, { style: runColour(index) }, runName(run, index))),
    baselines.map((each) => row(each, { class: "baseline" }, each.name, html("small", {}, verbatim(each.detail)))),
  );
  byId("gaps").hidden = !runs.some((run) => Object.keys(run.gaps).length);
  byId("scores")
    .querySelector("table")
    .append(html("thead", {}, html("tr", {}, html("td"), heads)), body);
}

function scoreCell({ scores, gaps }, metric, scale, decimals) {
  const [score, gap] = [scores[metric.key], gaps?.[metric.key]];
  if (!score) return html("td", { class: "muted" }, "–");
  const { value, low, high } = score;
  const places = { "--low": percent(scale(low)), "--value": percent(scale(value)), "--high": percent(scale(high)) };
  return html(
    "td",
    {},
    html("strong", {}, value.toFixed(decimals)),
    html("small", {}, `${low.toFixed(decimals)} to ${high.toFixed(decimals)}`),
    html("div", { class: "interval", style: places }),
    gap && html("p", { class: "gap" }, signed(gap.by, metric, decimals), gap.p !== null && `, ${pValue(gap.p)}`),
  );
}

const pValue = (p) => (p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(p < 0.1 ? 3 : 2)}`);

function signed(value, { lowerIsBetter }, decimals) {
  const size = Math.abs(value).toFixed(decimals);
  return Number(size)
    ? html("span", { class: value > 0 !== lowerIsBetter ? "better" : "worse" }, `${value > 0 ? "+" : "−"}${size}`)
    : `±${size}`;
}
