// Joins the heat map to the link panel, and keeps the chosen link in the address.
"use strict";

class Network {
  constructor(data) {
    Object.assign(this, data);
    this.byCell = new Map(this.links.map((link) => [link.from * this.hosts.length + link.to, link]));
    this.cells = this.heatMaps.map((map) => new Cells(map.cells));
    this.estimates = new Estimates(data.estimates, this.hosts.map(({ name }) => name), this.cells);
    // The streamed bandwidth comes first where there is one, and the load only where there is nothing else.
    const order = [STREAMED, ONE_MESSAGE, LATENCY, UNDER_LOAD];
    this.firstMeasure = order.find((i) => this.heatMaps[i].median) ?? order.find((i) => this.heatMaps[i].measured) ?? 0;
  }

  // figure is a pair's measured value or, failing that, its estimate. The value is zero if there is neither.
  figure(measure, from, to) {
    const code = this.cells[measure].code(from * this.hosts.length + to);
    const [value, bytes] = code ? this.link(from, to)?.figures[measure] ?? [valueOf(code), 0] : this.estimates.figure(measure, from, to);
    return { value, bytes, failed: code === FAILED, estimated: !code };
  }

  route(from, to) {
    const [a, b] = [from, to].map((i) => this.levels[0]?.find(({ first, end }) => first <= i && i < end)?.name);
    return !a || !b || from === to ? "" : a === b ? `within group ${a}` : `from group ${a} to ${b}`;
  }

  link(from, to) { return this.byCell.get(from * this.hosts.length + to); }

  title(from, to) {
    return from === to ? `Within ${this.hosts[from].name}` : `${this.hosts[from].name} → ${this.hosts[to].name}`;
  }

  // slowest is the link to show first, among those whose samples the page holds: of all, or of one host.
  slowest(host) {
    const links = this.links.filter(({ from, to }) => host === undefined || from === host || to === host);
    const sign = this.heatMaps[this.firstMeasure].isRate ? -1 : 1;
    const cost = ({ from, to, failed, figures }) => (failed || from === to ? 0 : sign * figures[this.firstMeasure][0]) || -Infinity;
    const { from, to } = links.reduce((worst, link) => (cost(link) > cost(worst) ? link : worst), links[0] ?? { from: host ?? 0, to: host ?? 1 });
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
  const ofHost = () => hostInAddress() && network.slowest(network.hosts.findIndex(({ name }) => name === hostInAddress().name));
  addEventListener("hashchange", () => show(network.inAddress() ?? ofHost()));
  show(network.inAddress() ?? ofHost() ?? (network.blamed?.length === 2 ? network.blamed : network.slowest(network.blamed?.[0])));
  if (network.inAddress()) byId("network").scrollIntoView();
}
