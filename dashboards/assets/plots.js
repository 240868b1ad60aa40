// Draws each `.plot` from its `data-figure`, one at a time so that the page goes on answering.
const drawn = new Map(); // each plot, and the text that it was last drawn from
let drawing = false;

function undrawn() {
  return [...document.querySelectorAll(".plot")].filter((p) => drawn.get(p) !== p.dataset.figure);
}

function draw(plot) {
  const { data, layout, linear, config } = JSON.parse(plot.dataset.figure);
  const axes = plot.closest("section").querySelector("[value=linear]:checked") ? linear : {};
  const isNew = !drawn.has(plot);
  drawn.set(plot, plot.dataset.figure);
  Plotly.react(plot, data, { ...layout, ...axes }, config);
  if (isNew) {
    plot.on("plotly_click", ({ points }) =>
      document.dispatchEvent(new CustomEvent("point", { detail: points[0].customdata })),
    );
  }
}

function drawNext() {
  const waiting = undrawn();
  drawing = waiting.length > 0;
  document.body.classList.toggle("drawn", !drawing);
  if (!drawing) return;
  setTimeout(drawNext);
  draw(waiting.find((plot) => plot.getBoundingClientRect().bottom > 0) ?? waiting[0]);
}

function refresh() {
  for (const plot of drawn.keys()) if (!plot.isConnected && drawn.delete(plot)) Plotly.purge(plot);
  if (!drawing && window.Plotly) drawNext();
}

const changes = { subtree: true, childList: true, attributeFilter: ["data-figure"] };
new MutationObserver(refresh).observe(document.body, changes);
addEventListener("load", refresh); // the dashboard's Plotly may arrive after its text
refresh();

// The report's choice of axes.
document.addEventListener("change", ({ target }) =>
  target.closest("section")?.querySelectorAll(".plot").forEach(draw),
);

// The SVG and PNG buttons.
document.addEventListener("click", ({ target }) => {
  const { format, name } = target.dataset;
  const plot = format && target.closest("figure").querySelector(".js-plotly-plot");
  if (!plot) return;
  const size = { width: Math.max(plot.offsetWidth, 560), height: plot.offsetHeight };
  Plotly.downloadImage(plot, { format, filename: name, scale: format === "png" ? 3 : 1, ...size });
});

// The browser prints without waiting for a resize, so the page takes the paper's width first.
function fit(paper) {
  document.documentElement.classList.toggle("paper", paper);
  undrawn().forEach(draw);
  for (const plot of drawn.keys()) Plotly.relayout(plot, { width: paper ? plot.offsetWidth : null });
}
addEventListener("beforeprint", () => fit(true));
addEventListener("afterprint", () => fit(false));
