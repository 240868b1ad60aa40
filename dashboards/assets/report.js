// Draws the report's figures one at a time, so that the page answers from the start.
const plots = [...document.querySelectorAll(".plot")];
const waiting = [...plots];

function draw(plot) {
  const { data, layout, linear } = JSON.parse(plot.nextElementSibling.textContent);
  const axes = plot.closest("section").querySelector("[value=linear]:checked") ? linear : {};
  Plotly.react(plot, data, { ...layout, ...axes }, CONFIG);
}

(function drawNext() {
  if (!waiting.length) return document.body.classList.add("drawn");
  draw(waiting.shift());
  setTimeout(drawNext);
})();

document.addEventListener("change", ({ target }) =>
  target.closest("section").querySelectorAll(".plot").forEach(draw),
);

// The browser prints without waiting for a resize, so the page takes the paper's width first.
function fit(paper) {
  document.documentElement.classList.toggle("paper", paper);
  waiting.splice(0).forEach(draw);
  plots.forEach((plot) => Plotly.relayout(plot, { width: paper ? plot.offsetWidth : null }));
}
addEventListener("beforeprint", () => fit(true));
addEventListener("afterprint", () => fit(false));
