// The SVG and PNG buttons of a figure.
document.addEventListener("click", ({ target }) => {
  const { format, name } = target.dataset;
  const plot = format && target.closest("figure").querySelector(".js-plotly-plot");
  if (!plot) return;
  const size = { width: Math.max(plot.offsetWidth, 560), height: plot.offsetHeight };
  Plotly.downloadImage(plot, { format, filename: name, scale: format === "png" ? 3 : 1, ...size });
});
