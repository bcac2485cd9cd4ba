// The list of clips. All are searched and sorted as data, and one page of them is made into elements.

const PAGE_SIZE = 20;

// Against the first run.
const difference = ({ scores }, index) =>
  scores[index] === null || scores[0] === null ? null : scores[index] - scores[0];

function orders({ runs, metrics, task, clips }) {
  const names = runs.map((run) => isolated(run.name));
  const scored = metrics.length ? [...runs.keys()] : [];
  const sure = [...runs.keys()].filter((index) => clips.some((clip) => clip.confidences[index] !== null));
  return [
    { title: "name", of: (clip) => clip.name, compare: new Intl.Collator("en", { numeric: true }).compare },
    { title: "length", of: (clip) => (task.medium === "audio" ? clip.seconds : (clip.references[0]?.length ?? null)) },
    ...scored.map((index) => ({ title: `score of ${names[index]}`, of: (clip) => clip.scores[index] })),
    ...scored
      .slice(1)
      .map((index) => ({ title: `${names[index]} − ${names[0]}`, of: (clip) => difference(clip, index) })),
    ...sure.map((index) => ({ title: `confidence of ${names[index]}`, of: (clip) => clip.confidences[index] })),
  ];
}

// Clips without a value come last in both directions.
function sorted(clips, { of, compare = (a, b) => a - b }, descending) {
  const known = clips.filter((clip) => of(clip) !== null);
  known.sort((a, b) => (descending ? compare(of(b), of(a)) : compare(of(a), of(b))));
  return [...known, ...clips.filter((clip) => of(clip) === null)];
}

function showClips(content) {
  const { task } = content;
  const clips = content.clips.map((clip, row) => ({ ...clip, row }));
  const matcher = searcher(content);
  const choices = orders(content);
  const [list, search, scope, sort, page] = ["clip-list", "search", "scope", "sort", "page"].map(byId);
  let descending = remembered("order") === "descending";
  let ordered, found;

  const chosen = (select) => select.selectedIndex > 0 && select.value;
  const rememberView = () =>
    remember({
      search: search.value,
      scope: chosen(scope),
      sort: chosen(sort),
      order: descending && "descending",
      page: chosen(page),
    });
  const showPage = () => {
    const first = page.selectedIndex * PAGE_SIZE;
    const shown = found.slice(first, first + PAGE_SIZE);
    const isLast = first + PAGE_SIZE >= found.length;
    releasePlayers(list);
    list.replaceChildren(...shown.map((clip) => clipCard(clip, content)));
    const range = `${grouped(first + 1)}–${grouped(first + shown.length)} of ${counted(found.length, task.item)}`;
    byId("count").textContent = found.length ? range : `No ${task.item} matches`;
    byId("previous").setAttribute("aria-disabled", !first); // `disabled` would drop the keyboard's focus
    byId("next").setAttribute("aria-disabled", isLast);
    byId("more").hidden = isLast;
    rememberView();
    if (byId("clips").getBoundingClientRect().top < 0) byId("clips").scrollIntoView();
  };
  const filter = ({ isAtLoad }) => {
    found = ordered.filter(matcher(search.value, scope.value));
    const length = Math.max(Math.ceil(found.length / PAGE_SIZE), 1);
    page.replaceChildren(...Array.from({ length }, (_, index) => new Option(index + 1)));
    if (isAtLoad) recall(page);
    showPage();
  };
  const order = ({ isAtLoad } = {}) => {
    byId("direction").textContent = descending ? "↓ descending" : "↑ ascending";
    ordered = sorted(clips, choices[sort.selectedIndex], descending);
    filter({ isAtLoad });
  };
  const turn = (by) => {
    if (!page.options[page.selectedIndex + by]) return;
    page.selectedIndex += by;
    showPage();
  };

  sort.append(...choices.map(({ title }) => new Option(title, title.replace(/[\u2068\u2069]/g, ""))));
  sort.addEventListener("change", order);
  search.addEventListener("input", filter);
  scope.addEventListener("change", filter);
  page.addEventListener("change", showPage);
  byId("previous").addEventListener("click", () => turn(-1));
  byId("next").addEventListener("click", () => turn(1));
  byId("more").addEventListener("click", () => {
    turn(1);
    byId("next").focus();
  });
  byId("direction").addEventListener("click", () => {
    descending = !descending;
    order();
  });
  window.addEventListener("popstate", rememberView); // going back from a section brings an older address
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
  list.addEventListener("focusin", ({ target }) => {
    const hidden = byId("controls").getBoundingClientRect().bottom - target.getBoundingClientRect().top;
    if (hidden > 0) target.scrollIntoView({ block: "start" }); // the bar stays on top, and the browser doesn't mind it
  });
  const legend = content.metrics.length ? [`Each ${task.item}'s score is its ${task.metric}${task.range}.`] : [];
  const uncalibrated = content.runs.filter((run) => task.name === "captioning" && !run.isCalibrated);
  if (uncalibrated.length) {
    const names = uncalibrated.map((run) => isolated(run.name)).join(", ");
    legend.push(`The confidence of ${names} is not calibrated: it ranks the captions, but is not the share that is right.`);
  }
  byId("sound-notes").textContent = [...legend, ...content.soundNotes].join(" ");
  search.value = remembered("search");
  [scope, sort].forEach(recall);
  order({ isAtLoad: true });
}

function clipCard(clip, { runs, task }) {
  const length =
    clip.seconds !== null &&
    html("span", { class: "muted" }, clip.seconds < 60 ? `${clip.seconds.toFixed(1)} s` : clock(clip.seconds));
  const references = clip.references.map((text) => html("li", {}, verbatim(text)));
  return html(
    "li",
    { class: "clip card" },
    html("h3", {}, verbatim(clip.name), length),
    media(clip, task),
    html(
      "div",
      {},
      html(
        "ul",
        { class: "captions" },
        runs.map((_, index) => captionLine(clip, runs, index, task)),
      ),
      html("h4", {}, references.length ? "References" : "No references"),
      html("ul", { class: "references" }, references),
      clip.trueLabels && html("small", {}, labelList(clip.trueLabels)),
    ),
  );
}

function captionLine(clip, runs, index, task) {
  const [caption, score, confidence] = [clip.captions[index], clip.scores[index], clip.confidences[index]];
  const gain = index ? difference(clip, index) : null;
  const text = caption
    ? verbatim(caption)
    : html("span", { class: "muted" }, caption === null ? "not captioned" : "no words");
  return html(
    "li",
    {},
    runs.length > 1 && runName(runs[index], index),
    html("span", { class: "caption" }, text),
    confidence !== null && html("small", { class: "confidence" }, `${Math.round(100 * confidence)}% sure`),
    score !== null && html("b", { class: "score" }, score.toFixed(2)),
    runs.length > 1 && html("small", { class: "gain" }, gain === null ? "" : signed(gain, task, 2)),
    clip.labels[index] && html("small", { class: "given" }, labelList(clip.labels[index])),
    attentionMatrix(clip, index),
  );
}

const labelList = (labels) => `Labels: ${labels.map(isolated).join(", ") || "none"}`;
