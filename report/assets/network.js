// Joins the heat map to the link panel, and keeps the chosen link in the address.
"use strict";

class Network {
  constructor(data) {
    Object.assign(this, data);
    this.byCell = new Map(this.links.map((link) => [link.from * this.hosts.length + link.to, link]));
    this.firstMeasure = [(map) => map.median, (map) => map.sizes].map((has) => this.heatMaps.findLastIndex(has)).find((i) => i >= 0) ?? 0;
  }

  link(from, to) { return this.byCell.get(from * this.hosts.length + to); }

  title(from, to) {
    return from === to ? `Within ${this.hosts[from].name}` : `${this.hosts[from].name} → ${this.hosts[to].name}`;
  }

  // slowest is the link to show first.
  slowest() {
    const sign = this.heatMaps[this.firstMeasure].isRate ? -1 : 1;
    const cost = ({ from, to, figures }) => (from !== to && sign * figures[this.firstMeasure][0]) || -Infinity;
    const { from, to } = this.links.reduce((worst, link) => (cost(link) > cost(worst) ? link : worst));
    return [from, to];
  }

  inAddress() {
    const query = new URLSearchParams(location.hash.slice(1));
    const ends = ["from", "to"].map((key) => this.hosts.findIndex((host) => host.name === query.get(key)));
    return ends.includes(-1) ? null : ends;
  }
}

{
  const network = new Network(JSON.parse(byId("network-data").textContent));
  const pick = (from, to) => {
    location.replace("#" + new URLSearchParams({ from: network.hosts[from].name, to: network.hosts[to].name }));
    byId("link-title").scrollIntoView({ block: "nearest" });
  };
  const views = [new LinkPanel(network, pick)];
  if (byId("heatmap")) views.push(new HeatMap(network, pick));
  const show = (ends) => ends && views.forEach((view) => view.select(...ends));
  addEventListener("hashchange", () => show(network.inAddress()));
  show(network.inAddress() ?? network.slowest());
  if (network.inAddress()) byId("network").scrollIntoView();
}
