"use strict";

const AXIS = { automargin: true, gridcolor: "#eef0f4", zerolinecolor: "#d5d9e0", title: { font: { size: 12 }, standoff: 8 } };
const LOOK = {
  font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#5d6878" },
  margin: { l: 8, r: 12, t: 6, b: 8, pad: 4 },
  hovermode: "closest",
  hoverlabel: { align: "left", bgcolor: "#fff", bordercolor: "#cdd3dc", font: { color: "#1c2430" } },
  showlegend: false,
  minreducedheight: 16,
  xaxis: AXIS,
  yaxis: AXIS,
};
const LANES = 40;
const element = (id) => document.getElementById(id);

function draw(id, { data, layout }) {
  const touch = matchMedia("(pointer: coarse)").matches; // there a drag must scroll the page
  element(id).style.height = `${layout.height}px`;
  const styled = { ...layout, template: { layout: LOOK }, dragmode: touch ? false : "zoom" };
  return Plotly.react(id, data, styled, { displayModeBar: false, responsive: true, showTips: false, typesetMath: false });
}

// A wide map is turned on its side to fit a narrow screen.
function upright({ data: [trace], layout: { xaxis, yaxis } }) {
  const across = { ...yaxis, range: [...yaxis.range].reverse(), side: "top", tickangle: -90 };
  const down = { ...xaxis, range: [...xaxis.range].reverse(), tickangle: 0 };
  const layout = { height: 100 + 17 * xaxis.tickvals.length, xaxis: across, yaxis: down };
  return { data: [{ ...trace, x: trace.y, y: trace.x }], layout };
}

function drawFigure(json) {
  const [id, figure] = [json.dataset.plot, JSON.parse(json.textContent)];
  if (id !== "subspaces" || innerWidth > 820) return draw(id, figure);
  element(id).style.minWidth = `${190 + 16 * figure.layout.yaxis.tickvals.length}px`;
  return draw(id, upright(figure));
}

// Plotly reads tags and entities in every label and tooltip.
function label(text, length) {
  const letters = [...text];
  if (letters.length > length) letters.splice(length >> 1, letters.length - length + 1, "…");
  return letters.join("").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function drawLanes(lanes, shown) {
  const { colours, numbers } = lanes;
  const place = (cluster) => (cluster < 0 ? numbers.length + 1 : numbers.includes(cluster) ? numbers.indexOf(cluster) : numbers.length);
  const cells = (each) => shown.map((lane) => lanes.shares[lane].map((share, at) => (share ? each(lane, at, share) : null)));
  const tip = (lane, at, share) => {
    const cluster = lanes.clusters[lane][at];
    return `${label(lanes.sources[lane], 80)}<br>${lanes.times[at]}<br>${share}% in ${cluster < 0 ? "noise" : `cluster ${cluster}`}`;
  };
  const heatmap = {
    type: "heatmap",
    x: lanes.edges,
    z: cells((lane, at) => place(lanes.clusters[lane][at])),
    hovertext: cells(tip),
    hoverinfo: "text",
    hoverongaps: false,
    colorscale: colours.flatMap((colour, at) => [[at / colours.length, colour], [(at + 1) / colours.length, colour]]),
    zmin: -0.5,
    zmax: colours.length - 0.5,
    showscale: false,
    ygap: 2,
  };
  const yaxis = {
    tickvals: shown.map((_, row) => row),
    ticktext: shown.map((lane) => label(lanes.sources[lane], innerWidth < 600 ? 14 : 32)),
    range: [Math.max(shown.length, 1) - 0.5, -0.5],
    ticks: "",
    showgrid: false,
    zeroline: false,
    fixedrange: true,
  };
  const height = 60 + Math.max(shown.length, 1) * (shown.length > 15 ? 16 : 22);
  return draw("lanes", { data: shown.length ? [heatmap] : [], layout: { height, xaxis: { ...structuredClone(lanes.axis), ticks: "" }, yaxis } });
}

function browseLanes(lanes) {
  let first = 0;
  function show(from) {
    const wanted = element("lane-search").value.trim().toLowerCase();
    const found = [...lanes.sources.keys()].filter((lane) => lanes.sources[lane].toLowerCase().includes(wanted));
    const shown = found.slice((first = from), from + LANES);
    element("lane-count").textContent = shown.length ? `${from + 1} to ${from + shown.length} of ${found.length.toLocaleString("en")}` : "No such source";
    element("lane-back").disabled = from === 0;
    element("lane-next").disabled = from + LANES >= found.length;
    return drawLanes(lanes, shown);
  }
  element("lane-controls").hidden = lanes.sources.length <= LANES;
  element("lane-search").addEventListener("input", () => show(0));
  element("lane-back").addEventListener("click", () => show(first - LANES));
  element("lane-next").addEventListener("click", () => show(first + LANES));
  return show(0);
}

const drawn = [...document.querySelectorAll("[data-plot]")].map(drawFigure);
if (element("lane-data")) drawn.push(browseLanes(JSON.parse(element("lane-data").textContent)));
Promise.all(drawn).then(() => (document.body.dataset.drawn = drawn.length));
