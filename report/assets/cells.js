// The packed values of the heat map and of the estimates. cells.go and estimates.go write them.
"use strict";

const FAILED = 1;
const valueOf = (code) => (code > FAILED ? 2 ** (code / 800 - 34) : 0);

function unpack(base64) {
  const text = atob(base64 ?? "");
  const codes = new Uint16Array(text.length / 2);
  for (let i = 0; i < codes.length; i++) codes[i] = text.charCodeAt(2 * i) | (text.charCodeAt(2 * i + 1) << 8);
  return codes;
}

// Cells holds one measure's measured cells: their places, in rising order, and their codes.
class Cells {
  constructor(base64) {
    const packed = unpack(base64);
    this.places = new Uint32Array(packed.length);
    this.codes = packed; // filled in place, behind the reading position
    this.count = 0;
    for (let i = 0, place = 0; i < packed.length; i++) {
      if (packed[i] === 0) { place += packed[++i]; continue; }
      this.places[this.count] = place++;
      this.codes[this.count++] = packed[i];
    }
  }

  code(place) {
    let [low, high] = [0, this.count];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.places[middle] < place) low = middle + 1; else high = middle;
    }
    return low < this.count && this.places[low] === place ? this.codes[low] : 0;
  }
}

// Estimates holds a row for each pair of classes of like hosts: the three figures, then the time at each size.
class Estimates {
  static FIGURES = 3;

  constructor(data) {
    Object.assign(this, data);
    this.codes = unpack(data?.rows);
  }

  start(from, to) {
    if (!this.classOf || from === to || this.classOf[from] < 0 || this.classOf[to] < 0) return -1;
    return (this.classOf[from] * this.classes + this.classOf[to]) * (Estimates.FIGURES + this.sizes.length);
  }

  code(measure, from, to) {
    const start = this.start(from, to);
    return start < 0 || measure >= Estimates.FIGURES ? 0 : this.codes[start + measure];
  }

  curve(from, to) {
    const start = this.start(from, to);
    if (start < 0) return [];
    return this.sizes.map((bytes, i) => [bytes, valueOf(this.codes[start + Estimates.FIGURES + i])]).filter(([, seconds]) => seconds);
  }
}
