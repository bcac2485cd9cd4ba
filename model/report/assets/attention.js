// An output's attention matrix: a row for each token, and a column for each word, moment or column of the input.

function attentionMatrix(clip, index) {
  const labels = clip.attention[index];
  if (!labels) return null;
  const details = html("details", { class: "attention" }, html("summary", {}, "Attention"));
  const fill = () => {
    const { rows, columns, peak } = labels;
    const picture = medium("png", "image/png", clip.row);
    const heads = columns.length
      ? html("ol", { class: "columns" }, columns.map(tokenLabel))
      : html("img", { class: "input", src: picture, alt: "The input" });
    const source = medium(`attention-${index}`, "image/png", clip.row);
    const style = { "--rows": rows.length, "--width": columns.length ? `${1.3 * columns.length}rem` : "1fr" };
    details.append(
      colourKey(peak),
      html(
        "div",
        { class: "matrix", style },
        html("span"),
        heads,
        html("ol", { class: "rows" }, rows.map(tokenLabel)),
        html("img", { class: "weights", src: source, alt: "Attention weights; brighter is more" }),
      ),
    );
  };
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

// Brightness is the root of a weight, so the middle of the scale stands for a quarter of the peak.
function colourKey(peak) {
  const marks = ["0", (peak / 4).toPrecision(2), peak.toPrecision(2)].map((mark) => html("span", {}, mark));
  const scale = html("img", { src: medium("scale", "image/png", 0), alt: "From dark to bright" });
  return html("p", { class: "key" }, "Weight", html("span", { class: "scale" }, scale, marks));
}

// A dot marks a piece that starts a word.
const tokenLabel = (token) => html("li", {}, verbatim(token.replace("▁", "·")));
