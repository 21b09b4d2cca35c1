// Draws the Plotly figures of a result, on a dashboard and in the printable report, and saves them as SVG.

const CONFIG = { responsive: true, displayModeBar: false };
const SIMULATED = {
  text: "Simulated data", xref: "paper", yref: "paper", x: 1, y: 1, xanchor: "right", yanchor: "bottom",
  showarrow: false, font: { color: "#a15c00" },
};

/** @type {WeakMap<Element, Promise<HTMLElement>>} */
const drawn = new WeakMap();

/** @param {HTMLElement} figure */
function draw(figure) {
  if (!drawn.has(figure)) {
    const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
    if ("simulated" in figure.dataset) layout.annotations = [...(layout.annotations ?? []), SIMULATED];
    drawn.set(figure, window.Plotly.newPlot(figure.querySelector(".plot"), data, layout, CONFIG));
  }
  return drawn.get(figure);
}

/** @param {HTMLElement} figure */
async function save(figure) {
  const plot = await draw(figure);
  const size = { width: plot.clientWidth, height: plot.clientHeight };
  await window.Plotly.downloadImage(plot, { format: "svg", filename: figure.dataset.figure, ...size });
}

// A dashboard draws a figure only as it comes near the window, so that the page answers at once.
const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "400px" },
);
const figures = [...document.querySelectorAll("figure[data-figure]")];
for (const figure of figures) {
  const plot = figure.querySelector(".plot");
  plot.style.height = `${plot.dataset.height}px`; // the content security policy allows no style attribute
  figure.querySelector("button").addEventListener("click", () => save(figure));
  if ("print" in document.body.dataset) draw(figure);
  else watcher.observe(figure);
}
window.addEventListener("beforeprint", () => figures.forEach(draw));
