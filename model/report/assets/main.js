function showReport(content) {
  const place = [content.dataset, content.split].filter(Boolean).map(isolated).join(" / ");
  document.title = `${place} · aacpipe report`;
  byId("title").textContent = place;
  byId("subtitle").textContent = `${counted(content.runs.length, "run")} on ${counted(content.clips.length, "clip")}`;
  for (const [id, entries] of [
    ["scores", content.metrics],
    ["curves", content.curves],
  ]) {
    byId(id).hidden = document.querySelector(`nav [href="#${id}"]`).hidden = !entries.length;
  }
  showRuns(content);
  showScores(content);
  showCurves(content);
  showClips(content);
}

showReport(JSON.parse(byId("content").textContent));
