// Learning curves, with the runs overlaid. The pointer or the keys read off the values at a step.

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

// A point is the mean of the steps from its first to its last, and is drawn in their middle.
const middle = ({ first, last }) => (first + last) / 2;
const stepsOf = ({ first, last }) =>
  first === last ? `step ${grouped(first)}` : `mean of steps ${grouped(first)}–${grouped(last)}`;

const nearest = (points, step) =>
  points.reduce((best, point) => (Math.abs(middle(point) - step) < Math.abs(middle(best) - step) ? point : best));

// A dash outside a run's range. A value names its own steps where the chart's heading does not.
function valueAt({ points }, stop) {
  if (stop && (stop.last < points[0].first || stop.first > points.at(-1).last)) return html("b", {}, "–");
  const own = stop ? nearest(points, middle(stop)) : points.at(-1);
  const isNamed = stop ? stepsOf(own) === stepsOf(stop) : own.first === own.last;
  return [html("b", {}, brief(own.value)), !isNamed && html("span", { class: "muted" }, stepsOf(own))];
}

function chart({ key, title }, runs) {
  const { width, height, left, right, top, bottom } = CHART;
  const lines = runs.map((run, index) => ({ run, index, points: run.curves[key] })).filter((line) => line.points);
  const values = lines.flatMap(({ points }) => points.map(({ value }) => value));
  const lastStep = Math.max(...lines.map(({ points }) => points.at(-1).last));
  const [steps, levels] = [ticks(0, lastStep, 1), ticks(Math.min(...values), Math.max(...values))];
  const [x, y] = [axis(steps, left, right), axis(levels, bottom, top)];

  const curve = ({ run, index, points }) => {
    const dot = (point, kind, r) => svg("circle", { class: kind, cx: x(middle(point)), cy: y(point.value), r });
    const kept = key.startsWith("validation_") && run.training?.bestStep;
    return svg(
      "g",
      { style: runColour(index) },
      svg("polyline", {
        points: points.map((point) => `${x(middle(point)).toFixed(1)},${y(point.value).toFixed(1)}`).join(" "),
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
  const bySteps = new Map(lines.flatMap(({ points }) => points.map((point) => [stepsOf(point), point])));
  const stops = [...bySteps.values()].sort((a, b) => middle(a) - middle(b));
  let current = null; // the stop that is read off; null is each run's last
  const readOff = (stop) => {
    current = stop;
    const place = x(stop ? middle(stop) : 0);
    filled(cursor, { x1: place, x2: place, visibility: stop ? "visible" : "hidden" }, []);
    where.textContent = stop ? stepsOf(stop) : "last";
    legend.replaceChildren(...lines.map((line) => html("li", {}, runName(line.run, line.index), valueAt(line, stop))));
  };
  const follow = (event) => {
    const box = plot.getBoundingClientRect();
    const step = (((event.clientX - box.left) * (width / box.width) - left) / (right - left)) * steps.at(-1);
    readOff(nearest(stops, step));
  };
  for (const type of ["pointerdown", "pointermove"]) plot.addEventListener(type, follow);
  plot.addEventListener("keydown", (event) => {
    const place = stops.indexOf(current ?? stops.at(-1));
    const goal = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: stops.length - 1 }[event.key];
    if (goal === undefined) return;
    event.preventDefault();
    readOff(stops[goal] ?? stops[place]);
  });
  plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || readOff(null)); // a tap ends in one
  plot.addEventListener("blur", () => readOff(null));
  readOff(null);
  return html("figure", { class: "card" }, html("figcaption", {}, title, where), plot, legend);
}
