// The time of a product by N, one line for each kind of device.
"use strict";

{
  const { series } = JSON.parse(byId("compute-data").textContent);
  const lines = series.map((line) => ({ ...line, name: `${line.name} (${line.detail})`, points: line.points.map((p) => [p.N, p.Median]) }));
  const orders = { name: "N", bases: [10], units: UNITS.count, label: (n) => `N = ${n}` };
  const draw = () => drawCurves("compute", lines, orders, UNITS.seconds);
  onRestyle(byId("compute"), draw);
  draw();
}
