// Estimates for the pairs that were not swept, by the formula in docs/model.md.
"use strict";

class Estimates {
  // latencyOf gives a directed pair's measured latency, or zero.
  constructor(data, names, latencyOf) {
    Object.assign(this, data, { names, latencyOf });
    this.likes = (data.likes ?? []).map((like) => {
      const segments = (like.segments ?? []).map((s) => [s.min_bytes, s.max_bytes, s.intercept, s.slope]);
      const [first, last] = [segments[0]?.[0] ?? 0, segments.at(-1)?.[1] ?? 0];
      return { ...like, segments, first, last, small: segments.length > 0 && first <= Estimates.TINY ? fitted(segments, first) : 0 };
    });
    // Hosts of one kind have estimates within a few percent of each other.
    const step = (limit) => Math.round(20 * Math.log(limit?.bytes_per_second ?? 1));
    this.kinds = this.hosts.map((host) => host && `${host.groups} ${step(host.out)} ${step(host.in)}`);
  }

  static TINY = 64;

  // path gives a pair's like and its bandwidth, which is zero if unknown, or null if there is no estimate.
  path(from, to) {
    const [a, b] = [this.hosts[from], this.hosts[to]];
    if (from === to || !a?.groups?.length || !b?.groups?.length || a.failed_to?.includes(this.names[to])) return null;
    const limits = [a.out, b.in];
    let apart = 0;
    a.groups.forEach((group, level) => {
      if (group === b.groups[level]) return;
      apart++;
      limits.push(this.uplinks?.[level]?.[group].out, this.uplinks?.[level]?.[b.groups[level]].in);
    });
    const ofGroups = this.by_groups?.[a.groups[0]]?.[b.groups[0]] ?? -1;
    const like = this.likes[ofGroups >= 0 ? ofGroups : this.by_distance[apart]];
    if (!like) return null;
    const rate = limits.reduce((least, limit) => Math.min(least, limit?.bytes_per_second || Infinity), like.path?.bytes_per_second || Infinity);
    return { like, rate: rate < Infinity ? rate : 0 };
  }

  latency(like, from, to) {
    return like.latency_seconds ? this.latencyOf(from, to) || this.latencyOf(to, from) || like.latency_seconds : 0;
  }

  seconds({ like, rate }, latency, bytes) {
    const moving = Math.max(0, fitted(like.segments, bytes) - like.small);
    return latency + moving * (like.bytes_per_second && rate ? like.bytes_per_second / rate : 1);
  }

  // value is zero if there is no estimate. Nothing under load is estimated.
  value(measure, from, to) {
    const path = measure === UNDER_LOAD ? null : this.path(from, to);
    if (!path) return 0;
    if (measure === STREAMED) return this.streamed ? path.rate : 0;
    const { like } = path;
    const latency = this.latency(like, from, to);
    if (measure === LATENCY) return latency;
    return like.last > Estimates.TINY ? like.last / this.seconds(path, latency, like.last) : 0;
  }

  // curve gives [bytes, seconds] over the sizes that the like was swept at.
  curve(from, to) {
    const path = this.path(from, to);
    if (!path || path.like.last <= Estimates.TINY) return [];
    const { first, last } = path.like;
    const latency = this.latency(path.like, from, to);
    const sizes = [last];
    for (let bytes = Math.max(first, 1); bytes < last; bytes *= 2) sizes.splice(-1, 0, bytes);
    return sizes.map((bytes) => [bytes, this.seconds(path, latency, bytes)]).filter(([, seconds]) => seconds > 0);
  }
}
