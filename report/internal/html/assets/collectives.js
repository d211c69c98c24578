// The collectives by size, and the allreduce's prediction against its measured time.
"use strict";

{
  const { series, fitted, heldOut, chart, chartOfPlay } = JSON.parse(byId("collectives-data").textContent);
  const sizes = { bases: [4, 16, 1024], units: UNITS.bytes, label: (bytes) => format(bytes, UNITS.bytes) };
  const times = { bases: [10, 100], units: UNITS.seconds, label: (seconds) => `${format(seconds, UNITS.seconds)} measured` };
  let view = 0;
  const draw = () => {
    const lines = (series ?? []).map((line) => ({ ...line, points: line.points.map((p) => [p[0], p[view + 1]]).filter((p) => p[1] > 0) }));
    drawCurves("collectives", chart, lines, sizes, view === 0 ? UNITS.seconds : UNITS.rate);
    if (!byId("played-chart")) return;
    const all = [...fitted, ...heldOut].flat();
    drawCurves("played", chartOfPlay, [
      { name: "exact", hue: 4, dashed: true, bare: true, points: [Math.min(...all), Math.max(...all)].map((t) => [t, t]) },
      { name: "fitted to", hue: 0, dots: true, points: fitted },
      { name: "held out", hue: 1, dots: true, points: heldOut },
    ], times, UNITS.seconds);
  };
  tabs(byId("collectives-tabs"), view, (chosen) => { view = chosen; draw(); });
  onRestyle(byId("collectives"), draw);
  draw();
}
