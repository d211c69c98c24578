// Rates and sensors over the time of a soak.
"use strict";

{
  const { seconds, kinds } = JSON.parse(byId("soak-data").textContent);
  const [unit, length] = seconds > 3 * 3600 ? ["h", 3600] : seconds > 180 ? ["min", 60] : ["s", 1];
  const units = { factor: 1 / length, names: [unit] };
  const time = { linear: { max: seconds, interval: length * roundStep(seconds / length / 5) }, units, label: (at) => format(at, units) };
  const draw = () => kinds.forEach(({ charts }, k) => charts?.forEach((chart, c) => {
    drawCurves(`soak-${k}-${c}`, chart.curves, time, { ...UNITS[chart.units], linear: {} });
  }));
  onRestyle(byId("soak"), draw);
  draw();
}

// roundStep is the first of 1, 2, 5, 10, 20 and so on that is no less than least.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}
