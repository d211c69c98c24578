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

  // first is the link to start with: the one that is blamed, or else the slowest.
  first() { return this.blamed?.length === 2 ? this.blamed : this.slowest(this.blamed?.[0]); }

  placeOf(name) { return this.hosts.findIndex((host) => host.name === name); }

  // inAddress gives the link that the address asks for, by its ends or by one host or port, if this network has it.
  inAddress() {
    const query = new URLSearchParams(location.hash.slice(1));
    const [from, to, one] = [query.get("from"), query.get("to"), query.get("port") ?? query.get("host")].map((name) => this.placeOf(name));
    return from >= 0 && to >= 0 ? [from, to] : one >= 0 ? this.slowest(one) : null;
  }
}

// network is the one that is shown: that of the whole hosts, or of one rail.
let network;
{
  const data = JSON.parse(byId("network-data").textContent);
  const networks = [data, ...(data.rails ?? [])].map((one) => new Network(one));
  const pick = (from, to) => {
    location.replace("#" + new URLSearchParams({ from: network.hosts[from].name, to: network.hosts[to].name }));
    byId("link-title").scrollIntoView({ block: "nearest" });
  };
  const views = [new LinkPanel(pick)];
  if (byId("heatmap")) views.push(new HeatMap(networks[0], pick));
  const show = (chosen, ends) => {
    if (chosen !== network) views.forEach((view) => view.show(chosen));
    network = chosen;
    views.forEach((view) => view.select(...ends));
    if (byId("rail")) byId("rail").selectedIndex = networks.indexOf(chosen);
  };
  const asked = () => networks.find((one) => one.inAddress());
  addEventListener("hashchange", () => {
    if (asked()) show(asked(), asked().inAddress());
    if (location.hash.startsWith("#port=")) byId("network").scrollIntoView();
  });
  byId("rail")?.addEventListener("change", ({ target }) => {
    const chosen = networks[target.selectedIndex];
    show(chosen, chosen.first());
    pick(...chosen.first());
  });
  const start = asked() ?? networks.find((one) => one.blamed) ?? networks[0];
  show(start, start.inAddress() ?? start.first());
  if (asked() && !hostInAddress()) byId("network").scrollIntoView();
}
