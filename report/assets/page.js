// Helpers for every section. Text from a run reaches the page only as text nodes, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim();

const UNITS = {
  seconds: [[1e-9, "ns"], [1e-6, "µs"], [1e-3, "ms"], [1, "s"]],
  rate: [[1, "B/s"], [1e3, "kB/s"], [1e6, "MB/s"], [1e9, "GB/s"], [1e12, "TB/s"]],
  bytes: [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]],
  count: [[1, ""]],
};

const threeDigits = (value) => Number(value.toPrecision(3));
const unitFor = (value, units) => units.findLast(([size]) => threeDigits(value / size) >= 1) ?? units[0];

// format keeps trailing zeros only for measured figures, where they tell the precision.
function format(value, units, exact = units === UNITS.bytes) {
  const [size, name] = unitFor(value, units);
  const scaled = value / size;
  const digits = threeDigits(scaled) >= 100 ? Math.round(scaled) : scaled.toPrecision(3);
  return `${exact ? Number(digits) : digits} ${name}`;
}

// tabs makes one of a group's buttons the pressed one, and reports clicks.
function tabs(group, first, onChange) {
  const buttons = [...group.children];
  const press = (chosen) => buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === chosen));
  buttons.forEach((button, i) => button.addEventListener("click", () => { press(i); onChange(i); }));
  press(first);
}

// onRestyle calls draw whenever the width or the colours of the page change.
function onRestyle(node, draw) {
  let width = node.clientWidth;
  new ResizeObserver(() => {
    if (node.clientWidth === width) return;
    width = node.clientWidth;
    requestAnimationFrame(draw);
  }).observe(node);
  for (const query of ["(prefers-color-scheme: dark)", "print"]) matchMedia(query).addEventListener("change", draw);
}

// tooltip shows the lines that describe(item) returns, the first in bold.
function tooltip(describe) {
  return {
    confine: true, backgroundColor: colour("card"), borderColor: colour("line"), textStyle: { color: colour("ink"), fontSize: 13 },
    formatter(item) {
      const [title, ...lines] = describe(item);
      return element("div", element("b", title), ...lines.map((line) => element("div", line)));
    },
  };
}
