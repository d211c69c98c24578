// The time of a product by N, one line for each kind of device.
"use strict";

{
  const { series, chart } = JSON.parse(byId("compute-data").textContent);
  const lines = series.map((line) => ({ ...line, name: `${line.name} (${line.detail})` }));
  const orders = { bases: [10], units: UNITS.count, label: (n) => `N = ${n}` };
  const draw = () => drawCurves("compute", chart, lines, orders, UNITS.seconds);
  onRestyle(byId("compute"), draw);
  draw();
}
