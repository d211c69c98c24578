// The heat map: senders down, receivers across. Go gives the cells; this adds size, colour and labels.
"use strict";

class HeatMap {
  static LABEL_FONT = 12;
  static MAX_CELL = 110;
  static MIN_CELL_WITH_VALUE = 34;

  constructor(network, onPick) {
    this.network = network;
    this.frame = byId("heatmap-frame");
    // Vectors print best, but thousands of them are slow.
    this.chart = echarts.init(byId("heatmap-chart"), null, { renderer: network.hosts.length > 32 ? "canvas" : "svg", width: 1, height: 1 });
    this.chart.on("click", ({ value: [to, from] }) => onPick(from, to));
    this.measure = network.firstMeasure;
    tabs(document.querySelector("#heatmap .tabs"), this.measure, (measure) => { this.measure = measure; this.draw(); });
    onRestyle(this.frame, () => this.draw());
    this.draw();
  }

  get map() { return this.network.heatMaps[this.measure]; }
  get units() { return this.map.isRate ? UNITS.rate : UNITS.seconds; }

  // layout fits square cells and the hosts' names into the frame.
  layout() {
    const { hosts } = this.network;
    const width = this.frame.clientWidth;
    const font = `${HeatMap.LABEL_FONT}px sans-serif`;
    const longest = Math.max(...hosts.map((host) => echarts.format.getTextRect(host.name, font).width));
    const label = Math.ceil(Math.min(longest + 2, width / 4));
    const margin = label + 10;
    const cell = Math.min((width - margin - 2) / hosts.length, HeatMap.MAX_CELL);
    const side = cell * hosts.length;
    const upright = label + 6 < cell;
    return { width, label, cell, side, upright, left: margin + (width - margin - 2 - side) / 2, top: upright ? 24 : margin };
  }

  draw() {
    const box = this.box = this.layout();
    const { left, top, side } = box;
    Object.assign(byId("heatmap-ground").style, { left: left + "px", top: top + "px", width: side + "px", height: side + "px" });
    this.chart.resize({ width: box.width, height: top + side + 2 });
    this.chart.setOption(this.map.chart, { notMerge: true });
    this.chart.setOption({
      grid: { left, top, width: side, height: side },
      xAxis: this.axis(box.upright ? 0 : 90),
      yAxis: this.axis(0),
      visualMap: [
        { seriesIndex: 0, inRange: { color: ["best", "better", "typical", "worse", "worst"].map(colour) } },
        { seriesIndex: 1, show: false, min: 0, max: 1, inRange: { color: [colour("soft"), colour("ink")] } },
      ],
      tooltip: tooltip(({ value: [to, from] }) => this.describe(from, to)),
      series: [this.cellStyle(), { ...this.cellStyle(), type: "heatmap", data: this.offScaleCells() }],
    });
    this.drawKey();
    if (this.chosen) this.select(...this.chosen);
  }

  axis(rotate) {
    const { hosts } = this.network;
    const color = (_, i) => colour(hosts[i].status === "failed" ? "bad" : "muted");
    return {
      axisLine: { show: false }, axisTick: { show: false },
      axisLabel: { rotate, color, margin: 6, fontSize: HeatMap.LABEL_FONT, width: this.box.label, overflow: "truncate", ellipsis: "…" },
    };
  }

  // names thins the labels out where they would overlap, and always keeps the chosen host's.
  names(chosen) {
    const step = Math.ceil((HeatMap.LABEL_FONT + 2) / this.box.cell);
    return { axisLabel: { interval: (i) => (i - chosen) % step === 0 } };
  }

  cellStyle() {
    const { cell } = this.box;
    const fontSize = cell > 80 ? 15 : cell > 48 ? 12 : 10;
    return {
      progressive: 0,
      itemStyle: { borderColor: colour("card"), borderWidth: cell > 24 ? 2 : cell > 6 ? 0.5 : 0 },
      emphasis: { itemStyle: { borderColor: colour("ink"), borderWidth: 1 } },
      label: { show: cell >= HeatMap.MIN_CELL_WITH_VALUE, fontSize, lineHeight: fontSize + 3, formatter: ({ value: [to, from] }) => this.cellText(from, to) },
    };
  }

  // offScaleCells are the diagonal, valued 0, and the failed links, valued 1.
  offScaleCells() {
    const failed = { show: this.box.cell >= 8, color: colour("card"), fontSize: Math.min(this.box.cell, 20) };
    return this.network.links.flatMap((link) => {
      if (link.failed) return [{ value: [link.to, link.from, 1], label: failed }];
      if (link.from === link.to && link.figures[this.measure][0]) return [{ value: [link.to, link.from, 0], label: { color: colour("muted") } }];
      return [];
    });
  }

  cellText(from, to) {
    const link = this.network.link(from, to);
    return link.failed ? "×" : format(link.figures[this.measure][0], this.units).replace(" ", "\n");
  }

  describe(from, to) {
    const link = this.network.link(from, to);
    const title = this.network.title(from, to);
    if (link.failed) return [title, "failed"];
    const [value, bytes] = link.figures[this.measure];
    const lines = [title, `${format(value, this.units)} at ${format(bytes, UNITS.bytes)}`];
    return from === to ? lines : [...lines, `${(value / this.map.median).toFixed(2)} × the median link`];
  }

  drawKey() {
    const { meaning, sizes, absent, median, factor, isRate } = this.map;
    byId("heatmap-caption").textContent = sizes
      ? `${meaning} Measured at ${sizes}. Rows send and columns receive; click a cell to see its link.`
      : `Not measured. ${absent}`;
    byId("heatmap-scale").hidden = !median;
    const better = isRate ? factor : 1 / factor;
    const times = factor.toFixed(1).replace(".0", "");
    const tick = (value, text) => element("span", format(value, this.units), element("small", text));
    document.querySelector("#heatmap .ticks").replaceChildren(
      tick(median * better, `≥ ${times}× faster`), tick(median, "median link"), tick(median / better, `≥ ${times}× slower`));
  }

  select(from, to) {
    this.chosen = [from, to];
    const { left, top, cell } = this.box;
    this.chart.setOption({
      xAxis: this.names(to),
      yAxis: this.names(from),
      graphic: [{
        id: "chosen", type: "rect", silent: true, z: 10,
        shape: { x: left + to * cell, y: top + from * cell, width: cell, height: cell, r: 2 },
        style: { fill: "none", stroke: colour("ink"), lineWidth: 2 },
      }],
    });
  }
}
