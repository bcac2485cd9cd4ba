// Learning curves, with the runs overlaid. The pointer or the arrow keys read off the values at a step.

const CHART = { width: 380, height: 210, left: 50, right: 364, top: 10, bottom: 186 };
const DASHES = ["none", "6 3", "2 3"]; // for runs that must share a colour

const brief = (value) => {
  const rounded = Number(value.toPrecision(4));
  return rounded && Math.abs(rounded) < 1e-3
    ? rounded.toExponential()
    : rounded.toLocaleString("en-US", { maximumSignificantDigits: 4 });
};

function showCurves({ runs, curves }) {
  const charts = (main) => curves.filter((curve) => curve.main === main).map((curve) => chart(curve, runs));
  byId("main-curves").append(...charts(true));
  byId("other-curves")
    .querySelector(".charts")
    .append(...charts(false));
  byId("other-curves").hidden = curves.every((curve) => curve.main);
}

// Round values that enclose the range.
function ticks(least, most, smallestStep = 0) {
  const rough = Math.max((most - least || Math.abs(most) || 1) / 5, smallestStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(least / step);
  const last = Math.max(Math.ceil(most / step), first + 1);
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

const axis = (marks, from, to) => (value) => from + ((value - marks[0]) / (marks.at(-1) - marks[0])) * (to - from);

const nearest = (points, step) =>
  points.reduce((best, point) => (Math.abs(point[0] - step) < Math.abs(best[0] - step) ? point : best));

// A dash outside a run's range. Between its points, the nearest one goes under its own step.
function valueAt({ points }, step) {
  if (step !== null && (step < points[0][0] || step > points.at(-1)[0])) return html("b", {}, "–");
  const [own, value] = step === null ? points.at(-1) : nearest(points, step);
  const isElsewhere = step !== null && own !== step;
  return [html("b", {}, brief(value)), isElsewhere && html("span", { class: "muted" }, `at ${grouped(own)}`)];
}

function chart({ key, title }, runs) {
  const { width, height, left, right, top, bottom } = CHART;
  const lines = runs.map((run, index) => ({ run, index, points: run.curves[key] })).filter((line) => line.points);
  const values = lines.flatMap(({ points }) => points.map(([, value]) => value));
  const lastStep = Math.max(...lines.map(({ points }) => points.at(-1)[0]));
  const [steps, levels] = [ticks(0, lastStep, 1), ticks(Math.min(...values), Math.max(...values))];
  const [x, y] = [axis(steps, left, right), axis(levels, bottom, top)];

  const curve = ({ run, index, points }) => {
    const dot = ([step, value], kind, r) => svg("circle", { class: kind, cx: x(step), cy: y(value), r });
    const kept = key.startsWith("validation_") && run.training?.bestStep;
    return svg(
      "g",
      { style: runColour(index) },
      svg("polyline", {
        points: points.map(([step, value]) => `${x(step).toFixed(1)},${y(value).toFixed(1)}`).join(" "),
        "stroke-dasharray": DASHES[Math.floor(index / RUN_COLOURS) % DASHES.length],
      }),
      points.length === 1 && dot(points[0], "point", 2.5),
      kept ? dot(nearest(points, kept), "kept", 4.5) : null,
    );
  };
  const cursor = svg("line", { class: "cursor", y1: top, y2: bottom, visibility: "hidden" });
  const plot = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${title} by step`, tabindex: 0 },
    levels.map((level) => svg("line", { class: "grid", x1: left, x2: right, y1: y(level), y2: y(level) })),
    levels.map((level) => svg("text", { x: left - 7, y: y(level) + 4, "text-anchor": "end" }, brief(level))),
    steps.map((step) => svg("text", { x: x(step), y: bottom + 17, "text-anchor": "middle" }, brief(step))),
    cursor,
    lines.map(curve),
  );

  const [where, legend] = [html("span", { class: "muted" }), html("ul", { class: "legend" })];
  const stops = [...new Set(lines.flatMap(({ points }) => points.map(([step]) => step)))].sort((a, b) => a - b);
  let current = null; // the step that is read off; null is each run's last
  const readOff = (step) => {
    current = step;
    filled(cursor, { x1: x(step ?? 0), x2: x(step ?? 0), visibility: step === null ? "hidden" : "visible" }, []);
    where.textContent = step === null ? "last" : `step ${grouped(step)}`;
    legend.replaceChildren(...lines.map((line) => html("li", {}, runName(line.run, line.index), valueAt(line, step))));
  };
  const follow = (event) => {
    const box = plot.getBoundingClientRect();
    const step = (((event.clientX - box.left) * (width / box.width) - left) / (right - left)) * steps.at(-1);
    readOff(nearest(lines.flatMap((line) => line.points), step)[0]);
  };
  for (const type of ["pointerdown", "pointermove"]) plot.addEventListener(type, follow);
  plot.addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    readOff(stops[stops.indexOf(current ?? lastStep) + direction] ?? current ?? lastStep);
  });
  plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || readOff(null)); // a tap ends in one
  plot.addEventListener("blur", () => readOff(null));
  readOff(null);
  return html("figure", { class: "card" }, html("figcaption", {}, title, where), plot, legend);
}
