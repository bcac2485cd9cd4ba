// The runs: their colours, sizes, caveats and settings.

const RUN_COLOURS = 8;

const runColour = (index) => ({ "--run": `var(--run-${index % RUN_COLOURS})` });
const runName = (run, index) => html("span", { class: "run", style: runColour(index) }, verbatim(run.name));
const caveat = (text) => html("p", { class: "caveat" }, text);

function showRuns({ runs, caveats, task }) {
  byId("caveats").append(...caveats.map(caveat));
  byId("run-list").append(...runs.map((run, index) => runCard(run, index, task)));
  showSettings(runs);
}

function runCard(run, index, task) {
  const { training } = run;
  const facts = training
    ? [
        counted(training.parameters, "parameter"),
        `${counted(training.steps, "step")} on ${counted(training.clips, task.item)}`,
        training.bestStep && `model of step ${grouped(training.bestStep)}`,
      ]
    : [];
  return html(
    "li",
    { class: "card" },
    html("strong", {}, runName(run, index)),
    html("p", { class: "muted" }, facts.filter(Boolean).join(" · ")),
    run.caveats.map(caveat),
  );
}

function showSettings(runs) {
  const known = [...runs.entries()].filter(([, run]) => run.training);
  const keys = new Set(known.flatMap(([, run]) => Object.keys(run.training.settings)));
  const rows = [...keys].map((key) => {
    const values = known.map(([, run]) => JSON.stringify(run.training.settings[key]) ?? "–");
    return { key, values, differs: new Set(values).size > 1 };
  });
  rows.sort((a, b) => b.differs - a.differs);
  const differing = rows.filter((row) => row.differs).length;

  const details = byId("settings");
  details.hidden = !known.length;
  details.style.setProperty("--runs", known.length);
  const verdict = differing ? `, with ${counted(differing, "difference")}` : ", which are the same";
  details.querySelector("summary").append(`Settings${known.length > 1 ? verdict : ""}`);
  const heads = known.map(([index, run]) => html("th", { scope: "col" }, runName(run, index)));
  const line = ({ key, values, differs }) =>
    html(
      "tr",
      differs ? { class: "differs" } : {},
      html("th", { scope: "row" }, key.split(/(?<=\.)/).flatMap((part) => [part, html("wbr")])),
      values.map((value) => html("td", {}, verbatim(value))),
    );
  details
    .querySelector("table")
    .append(html("thead", {}, html("tr", {}, html("td"), heads)), html("tbody", {}, rows.map(line)));
}
