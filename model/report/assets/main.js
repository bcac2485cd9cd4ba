function showReport(content) {
  const { item, label, medium } = content.task;
  const place = [content.dataset, content.split].filter(Boolean).map(isolated).join(" / ");
  document.title = `${place} · aacpipe report`;
  byId("title").textContent = place;
  byId("subtitle").textContent = `${counted(content.runs.length, "run")} on ${counted(content.clips.length, item)}`;
  for (const node of document.querySelectorAll('#clips h2, nav [href="#clips"]')) {
    node.textContent = `${item[0].toUpperCase()}${item.slice(1)}s`;
  }
  document.querySelector('#scope [value="captions"]').textContent = `${label}s`;
  if (medium !== "text") document.querySelector('#scope [value="sentence"]').remove();
  byId("deaf").hidden = !content.baselines.length;
  for (const [id, entries] of [
    ["scores", content.metrics],
    ["labels", content.runs.filter((run) => run.matrix)],
    ["curves", content.curves],
  ]) {
    byId(id).hidden = document.querySelector(`nav [href="#${id}"]`).hidden = !entries.length;
  }
  showRuns(content);
  showScores(content);
  showLabels(content);
  showCurves(content);
  showClips(content);
}

showReport(JSON.parse(byId("content").textContent));
