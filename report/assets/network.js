// Joins the heat map to the link panel, and keeps the chosen link in the address.
"use strict";

class Network {
  constructor(data) {
    Object.assign(this, data);
    this.byCell = new Map(this.links.map((link) => [link.from * this.hosts.length + link.to, link]));
    this.cells = this.heatMaps.map((map) => new Cells(map.cells));
    this.estimates = new Estimates(data.estimates);
    // The streamed bandwidth comes first where there is one, and the load only where there is nothing else.
    const order = [2, 1, 0, 3];
    this.firstMeasure = order.find((i) => this.heatMaps[i].median) ?? order.find((i) => this.heatMaps[i].measured) ?? 0;
  }

  // figure is a pair's measured value or, failing that, its estimate. The value is zero if there is neither.
  figure(measure, from, to) {
    const code = this.cells[measure].code(from * this.hosts.length + to);
    const [value, bytes] = this.link(from, to)?.figures[measure] ?? [valueOf(code), 0];
    if (code) return { value, bytes, failed: code === FAILED };
    return { value: valueOf(this.estimates.code(measure, from, to)), estimated: true };
  }

  route(from, to) {
    const [a, b] = [from, to].map((i) => this.levels[0]?.find(({ first, end }) => first <= i && i < end)?.name);
    return !a || !b || from === to ? "" : a === b ? `within group ${a}` : `from group ${a} to ${b}`;
  }

  link(from, to) { return this.byCell.get(from * this.hosts.length + to); }

  title(from, to) {
    return from === to ? `Within ${this.hosts[from].name}` : `${this.hosts[from].name} → ${this.hosts[to].name}`;
  }

  // slowest is the link to show first.
  slowest() {
    const sign = this.heatMaps[this.firstMeasure].isRate ? -1 : 1;
    const { places, codes, count } = this.cells[this.firstMeasure];
    const n = this.hosts.length;
    const cost = (i) => (codes[i] === FAILED || places[i] % (n + 1) === 0 ? -Infinity : sign * codes[i]);
    let worst = 0;
    for (let i = 1; i < count; i++) if (cost(i) > cost(worst)) worst = i;
    const { from, to } = count ? { from: Math.floor(places[worst] / n), to: places[worst] % n } : this.links[0] ?? { from: 0, to: 0 };
    return [from, to];
  }

  inAddress() {
    const query = new URLSearchParams(location.hash.slice(1));
    const ends = ["from", "to"].map((key) => this.hosts.findIndex((host) => host.name === query.get(key)));
    return ends.includes(-1) ? null : ends;
  }
}

const network = new Network(JSON.parse(byId("network-data").textContent));
{
  const pick = (from, to) => {
    location.replace("#" + new URLSearchParams({ from: network.hosts[from].name, to: network.hosts[to].name }));
    byId("link-title").scrollIntoView({ block: "nearest" });
  };
  const views = [new LinkPanel(network, pick)];
  if (byId("heatmap")) views.push(new HeatMap(network, pick));
  const show = (ends) => ends && views.forEach((view) => view.select(...ends));
  addEventListener("hashchange", () => show(network.inAddress()));
  show(network.inAddress() ?? network.first ?? network.slowest());
  if (network.inAddress()) byId("network").scrollIntoView();
}
