// An input as a sentence, an image, or spectrograms with a player, which are made only for the page of clips on show.

const PARTS = ["mixture", "harmonic", "percussive"];

function medium(kind, type, row) {
  const block = byId(`${kind}-${row}`);
  return block && `data:${type};base64,${block.textContent}`;
}

// Opening a file when its player comes into view shows its length, or that it won't play, before any click.
const inView = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting && target.preload === "none") target.preload = "metadata";
  }
});

function releasePlayers(container) {
  inView.disconnect();
  for (const audio of container.querySelectorAll("audio")) {
    audio.removeAttribute("src");
    audio.load(); // browsers limit the open players, and would free these only when they collect garbage
  }
}

function media(clip, task) {
  if (task.medium === "text") return html("p", { class: "sentence" }, verbatim(clip.sentence));
  if (task.medium === "image") {
    return html("img", { class: "formula", src: medium("png", "image/png", clip.row), alt: "The formula" });
  }
  const picture = spectrograms(clip, task.name === "captioning" ? PARTS : ["speech"]);
  const source = medium("mp3", "audio/mpeg", clip.row) ?? clip.link;
  return html(
    "div",
    { class: "media" },
    picture ?? html("p", { class: "muted" }, "No spectrograms: there are neither features nor usable audio."),
    source && player(clip, source, picture),
    clip.excerpt && html("small", {}, `Only the first ${clock(clip.excerpt)} can be played.`),
    clip.silence && html("small", {}, `No player: ${clip.silence}.`),
  );
}

function spectrograms(clip, parts) {
  const source = medium("png", "image/png", clip.row);
  if (!source) return null;
  return html(
    "div",
    { class: "spectrograms" },
    html("img", { src: source, alt: `Spectrograms: ${parts.join(", ")}`, draggable: "false" }),
    parts.map((part) => html("span", { "aria-hidden": "true" }, part)),
  );
}

function player(clip, source, picture) {
  const audio = html("audio", { controls: "", preload: "none", src: source, "aria-label": `Play ${clip.name}` });
  inView.observe(audio);
  audio.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
  });
  audio.addEventListener("error", () => {
    picture?.classList.remove("seeks");
    audio.replaceWith(unplayable(clip));
  });
  keepKeys(audio);
  if (clip.start !== null) confine(audio, clip.start, clip.start + (clip.seconds ?? Infinity));
  if (picture) joinPlayhead(clip, audio, picture);
  return audio;
}

// A player's own buttons hide all keys from the page, so the focus stays on the player. It takes space and the arrows.
function keepKeys(audio) {
  for (const type of ["focusin", "play", "pause", "seeked", "volumechange"]) {
    audio.addEventListener(type, () => document.activeElement === audio && audio.focus({ preventScroll: true }));
  }
  audio.addEventListener("keydown", (event) => {
    if (event.key !== "Tab" || event.shiftKey) return;
    const stops = [...document.querySelectorAll("#clip-list :is(audio, a, summary), #more:not([hidden])")];
    const next = stops[stops.indexOf(audio) + 1];
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}

// A stretch that is linked plays from the file of its whole recording.
function confine(audio, start, end) {
  const rewind = () => (audio.currentTime = start);
  audio.addEventListener("loadedmetadata", () => audio.currentTime < start && rewind());
  audio.addEventListener("play", () => (audio.currentTime < start || audio.currentTime >= end) && rewind());
  audio.addEventListener("timeupdate", () => audio.currentTime >= end && audio.pause());
}

function unplayable({ link }) {
  if (!link) return caveat("This browser can't play the clip.");
  const file = html("a", { href: link, target: "_blank" }, "its file");
  const cause = " has moved, or is in a format that this browser lacks. --audio embed mends both.";
  return html("p", { class: "caveat" }, "The clip can't be played: ", file, cause);
}

function joinPlayhead(clip, audio, picture) {
  const isWhole = !clip.excerpt && clip.start === null;
  const start = clip.start ?? 0;
  const length = () => (isWhole && Number.isFinite(audio.duration) ? audio.duration : clip.seconds);
  const playhead = html("i", { class: "playhead", hidden: "" });
  const move = () => {
    playhead.hidden = false;
    playhead.style.left = percent(Math.min(Math.max(audio.currentTime - start, 0) / length(), 1));
  };
  const follow = () => {
    move();
    if (!audio.paused && audio.isConnected) requestAnimationFrame(follow);
  };
  audio.addEventListener("play", follow);
  audio.addEventListener("seeking", move);

  picture.classList.add("seeks");
  picture.append(playhead);
  if (clip.excerpt) picture.append(html("i", { class: "beyond", style: { left: percent(clip.excerpt / length()) } }));
  picture.addEventListener("click", (event) => {
    const box = picture.getBoundingClientRect();
    const time = ((event.clientX - box.left) / box.width) * length();
    audio.focus({ preventScroll: true }); // so that Space pauses
    if (audio.error || time > (clip.excerpt ?? Infinity)) return;
    audio.currentTime = start + time;
    audio.play().catch(() => {}); // a failure also raises the error event, which tells the reader
  });
}
