// Curves on log axes, for every section.
"use strict";

// logRange gives an axis whose ticks are whole powers of the first base that needs at most maxSteps.
// ECharts drops nearly all ticks from ten steps up.
function logRange(values, [base, ...coarser], maxSteps) {
  const power = (value) => Math.log(value) / Math.log(base);
  const low = Math.floor(power(Math.min(...values)) + 1e-9);
  const high = Math.max(Math.ceil(power(Math.max(...values)) - 1e-9), low + 1);
  if (high - low > maxSteps && coarser.length > 0) return logRange(values, coarser, maxSteps);
  return { logBase: base, min: base ** low, max: base ** high, splitNumber: high - low };
}

function logAxis(range, units) {
  return {
    ...range, axisLine: { show: false }, axisTick: { show: false },
    splitLine: { show: true, lineStyle: { color: colour("soft") } }, nameTextStyle: { color: colour("muted") },
    axisLabel: { color: colour("muted"), hideOverlap: true, padding: [0, 2], fontSize: 11, formatter: (value) => format(value, units, true) },
  };
}

const emptyCurvesChart = JSON.parse(byId("curves-data").textContent);
const HUES = ["accent", "worst", "good", "partial", "ink"];
const SYMBOLS = ["circle", "rect", "triangle", "diamond"];

// drawCurves draws lines {name, hue, dashed, points} into NAME-chart, and their key into NAME-keys.
// With dots the points are not joined, and with bare they are not marked.
// Names stay out of the chart's options, where some would be read as templates.
function drawCurves(name, lines, x, y) {
  lines = lines.filter((line) => line.points.length > 0);
  const node = byId(name + "-chart");
  node.hidden = lines.length === 0;
  byId(name + "-keys").replaceChildren(...(node.hidden ? ["Not measured."] : lines.map(keyOf)));
  if (node.hidden) return;
  const chart = echarts.getInstanceByDom(node) ?? echarts.init(node, null, { renderer: "svg" });
  const values = (i) => lines.flatMap((line) => line.points.map((point) => point[i]));
  chart.resize();
  chart.setOption(emptyCurvesChart, { notMerge: true });
  chart.setOption({
    grid: { left: 78, right: 28, top: 20, bottom: 46 },
    xAxis: { name: x.name, ...logAxis(logRange(values(0), x.bases, node.clientWidth < 460 ? 6 : 9), x.units) },
    yAxis: logAxis(logRange(values(1), [10, 100], 9), y),
    tooltip: tooltip(({ seriesIndex, value }) => [lines[seriesIndex].name, `${format(value[1], y)} at ${x.label(value[0])}`]),
    series: lines.map(({ hue, dashed, dots, bare, points }) => ({
      type: dots ? "scatter" : "line", data: points, symbol: bare ? "none" : SYMBOLS[hue % SYMBOLS.length], symbolSize: dots ? 8 : 6,
      itemStyle: { color: colour(HUES[hue % HUES.length]) }, lineStyle: { width: 2, type: dashed ? "dashed" : "solid" },
    })),
  });
}

function keyOf({ name, hue, dashed, dots }) {
  const stroke = element("i");
  stroke.className = "stroke";
  Object.assign(stroke.style, { color: `var(--${HUES[hue % HUES.length]})`, borderTopStyle: dots ? "dotted" : dashed ? "dashed" : "solid" });
  return element("span", stroke, name);
}
