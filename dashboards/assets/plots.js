// Draws each `.plot` from its `data-figure`, one at a time so that the page goes on answering.
const drawn = new Map(); // each plot, and what it was last drawn from
const darkScreen = matchMedia("screen and (prefers-color-scheme: dark)");
const onPaper = () => document.documentElement.classList.contains("paper");
let drawing = false;

// All that a plot's drawing depends on.
function inputs(plot) {
  const isLinear = Boolean(plot.closest("section").querySelector("[value=linear]:checked"));
  const isDark = darkScreen.matches && !onPaper();
  return { text: plot.dataset.figure, width: plot.offsetWidth, isLinear, isDark };
}

function undrawn() {
  return [...document.querySelectorAll(".plot:not(details:not([open]) *)")].filter((plot) =>
    Object.entries(inputs(plot)).some(([name, value]) => drawn.get(plot)?.[name] !== value),
  );
}

function figure({ text, width, isLinear, isDark }) {
  const { dark } = JSON.parse(text);
  const darken = (key, value) => (isDark && /color$|^1$/.test(key) && dark[value]) || value;
  const { layout, linear, ...rest } = JSON.parse(text, isDark ? darken : undefined);
  const whole = { ...rest, layout: { ...layout, ...(isLinear && linear), width } };
  if (isFlame(whole)) whole.data[0].text = fittedNames(whole, layout.xaxis.range);
  return whole;
}

const isFlame = ({ data }) => Boolean(data[0]?.meta?.names);

// A flame graph's names, each cut to what shows of its bar, and as text that holds no markup.
function fittedNames({ data: [{ base, x, meta }], layout: { width, margin } }, [from, to]) {
  const letters = (width - margin.l - margin.r) / 7 / (to - from);
  return meta.names.map((name, at) => {
    const room = Math.floor((Math.min(to, base[at] + x[at]) - Math.max(from, base[at])) * letters) - 1;
    if (room < 3) return "";
    const cut = name.includes(" › ") ? `…${name.slice(1 - room)}` : `${name.slice(0, room - 1)}…`;
    return (name.length > room ? cut : name).replace(/[<>&$%]/g, (c) => `&#${c.charCodeAt(0)};`);
  });
}

// A click on a bar widens it to the whole plot, and a second one shows everything again.
function makeZoomable(plot) {
  plot.on("plotly_click", ({ points: [{ pointIndex: at, data }] }) => {
    const range = [data.base[at], data.base[at] + data.x[at]];
    const whole = JSON.parse(plot.dataset.figure).layout.xaxis.range;
    Plotly.relayout(plot, { "xaxis.range": `${range}` === `${plot.layout.xaxis.range}` ? whole : range });
  });
  plot.on("plotly_relayout", () => {
    Plotly.restyle(plot, { text: [fittedNames(plot, plot.layout.xaxis.range)] });
  });
}

function draw(plot) {
  const [before, now] = [drawn.get(plot), inputs(plot)];
  const { data, layout, config } = figure(now);
  drawn.set(plot, now);
  if (before?.width === now.width) return Plotly.react(plot, data, layout, config);
  Plotly.newPlot(plot, data, layout, config); // only this makes room for a legend that wraps anew
  if (isFlame(plot)) return makeZoomable(plot);
  plot.on("plotly_click", ({ points }) =>
    document.dispatchEvent(new CustomEvent("point", { detail: points[0].customdata })),
  );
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

const changes = { subtree: true, childList: true, attributeFilter: ["data-figure", "open"] };
new MutationObserver(refresh).observe(document.body, changes);
new ResizeObserver(() => setTimeout(refresh)).observe(document.body);
darkScreen.addEventListener("change", refresh);
document.addEventListener("change", refresh); // the report's choice of axes
addEventListener("load", refresh); // the dashboard's Plotly may arrive after its text

// Plotly never hears of a finger, so a swipe scrolls the page. A tap still arrives, as a click.
for (const type of ["touchstart", "touchmove", "touchend"]) {
  const hide = (event) => event.target.closest(".plot") && event.stopPropagation();
  document.addEventListener(type, hide, { capture: true, passive: true });
}

document.addEventListener("click", ({ target }) => {
  // A link to a folded section opens it.
  const anchor = target.closest("a[href^='#']")?.hash.slice(1);
  document.getElementById(anchor)?.querySelector(":scope > .fold")?.setAttribute("open", "");

  // The SVG and PNG buttons give a figure that stands alone, on white and at one size.
  const { format, name } = target.dataset;
  if (!format) return;
  const plot = target.closest("figure").querySelector(".plot");
  const { data, layout, standalone } = figure({ ...inputs(plot), isDark: false, width: 720 });
  const size = { width: 720, height: standalone.height, scale: format === "png" ? 3 : 1 };
  const whole = { data, layout: { ...layout, ...standalone } };
  Plotly.downloadImage(whole, { format, filename: name, ...size });
});

// The browser prints without waiting, so the page unfolds and takes the paper's width first.
let unfolded = [];
addEventListener("beforeprint", () => {
  document.documentElement.classList.add("paper");
  unfolded = [...document.querySelectorAll("details:not([open])")];
  for (const fold of unfolded) fold.open = true;
  for (const table of document.querySelectorAll("table")) {
    table.style.zoom = Math.min(1, table.parentNode.clientWidth / table.offsetWidth);
  }
  undrawn().forEach(draw);
});
addEventListener("afterprint", () => {
  document.documentElement.classList.remove("paper");
  for (const fold of unfolded) fold.open = false;
  for (const table of document.querySelectorAll("table")) table.style.zoom = "";
  refresh();
});
