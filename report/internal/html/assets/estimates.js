// Estimates for the pairs that were not swept, by the formula in docs/model.md. It is the only part of
// the model that the page works out, and a test compares it with Model.Predict for every pair.
"use strict";

class Estimates {
  // cells holds the measured values of each measure.
  constructor(data, names, cells) {
    Object.assign(this, data, { names, cells, fittedLatencies: new Cells(data.fittedLatencies), cutShort: new Cells(data.cutShort) });
    // Hosts of one kind have estimates within a few percent of each other.
    const step = (limit) => Math.round(20 * Math.log(limit?.bytes_per_second ?? 1));
    this.kinds = this.hosts.map((host) => host && `${host.groups} ${step(host.out)} ${step(host.in)}`);
  }

  lookUp(cells, from, to) { return valueOf(cells.code(from * this.names.length + to)); }

  // path gives the typical link that stands for a pair, and the pair's bandwidth, or zero if that is unknown.
  // It is null for a pair that must not be estimated.
  path(from, to) {
    const [a, b] = [this.hosts[from], this.hosts[to]];
    if (!a || !b || a.failed_to?.includes(this.names[to])) return null;
    if (from === to) return a.self < 0 ? null : { typical: this.likes[a.self], rate: this.likes[a.self].rate };
    if (!a.groups?.length || !b.groups?.length) return null;
    const limits = [a.out, b.in];
    let apart = 0;
    a.groups.forEach((group, level) => {
      if (group === b.groups[level]) return;
      apart++;
      limits.push(this.uplinks?.[level]?.[group].out, this.uplinks?.[level]?.[b.groups[level]].in);
    });
    const ofGroups = this.by_groups?.[a.groups[0]]?.[b.groups[0]] ?? -1;
    const typical = this.likes?.[ofGroups >= 0 ? ofGroups : this.by_distance[apart]];
    if (!typical) return null;
    const rate = limits.reduce((least, limit) => Math.min(least, limit?.bytes_per_second || Infinity), typical.pathRate || Infinity);
    return { typical, rate: rate < Infinity ? rate : 0 };
  }

  // transit gives the typical link's sizes, and a function from one of them to the pair's seconds.
  // What was measured on the pair itself comes first. It is null for a pair that has a curve of its own, or no estimate.
  transit(from, to) {
    const hasCurve = this.lookUp(this.cells[ONE_MESSAGE], from, to) || this.lookUp(this.cutShort, from, to);
    const path = hasCurve ? null : this.path(from, to);
    if (!path) return null;
    const { typical } = path;
    const latencyOf = (a, b) => this.lookUp(this.fittedLatencies, a, b) || this.lookUp(this.cells[LATENCY], a, b);
    const latency = typical.latency && (latencyOf(from, to) || latencyOf(to, from) || typical.latency);
    const rate = this.lookUp(this.cells[STREAMED], from, to) || path.rate;
    const slowdown = typical.rate && rate ? typical.rate / rate : 1;
    return { typical, seconds: ([, moving]) => latency + moving * slowdown };
  }

  // figure gives [value, bytes], with a value of zero if there is no estimate. Nothing under load is estimated.
  figure(measure, from, to) {
    if (measure === STREAMED) return [(this.streamed && this.path(from, to)?.rate) || 0, 0];
    const transit = measure === UNDER_LOAD ? null : this.transit(from, to);
    if (!transit) return [0, 0];
    const { typical: { latency, moving }, seconds } = transit;
    const [small, large] = [moving[0], moving.at(-1)];
    return measure === LATENCY ? [latency && seconds(small), small[0]] : [large[0] / seconds(large), large[0]];
  }

  // curve gives [bytes, seconds] over the sizes that the typical link was swept at.
  curve(from, to) {
    const transit = this.transit(from, to);
    if (!transit) return [];
    const [[smallBytes], ...larger] = transit.typical.moving;
    const latency = this.lookUp(this.cells[LATENCY], from, to) || this.figure(LATENCY, from, to)[0];
    return [[smallBytes, latency], ...larger.map((point) => [point[0], transit.seconds(point)])].filter(([, seconds]) => seconds > 0);
  }
}
