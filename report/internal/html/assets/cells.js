// The packed values of the heat map, as cells.go writes them.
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
