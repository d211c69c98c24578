package html

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"ape/model"
	"ape/report/internal/view"
)

// The page holds each value as a 16-bit code on a log scale, in steps of 0.09%. assets/cells.js reads them.
const (
	codesPerDoubling = 800
	// codeOfOne puts the range at 2^-34 to 2^47: from 0.1 ns to 100 TB/s.
	codeOfOne = 34 * codesPerDoubling
	// skipCode is followed by a count of cells that have no value.
	skipCode   = 0
	failedCode = 1
)

// cell is a pair of hosts that was measured or failed, at row * hosts + column.
type cell struct {
	at     int
	link   *view.LinkFigures
	failed bool
}

// cellsOf lists the heat map's cells row by row. index gives each host's row and column.
func cellsOf(index map[string]int, links []*view.LinkFigures, failed map[view.Pair]string) []cell {
	cells, unmeasured := make([]cell, 0, len(links)+len(failed)), maps.Clone(failed)
	add := func(link *view.LinkFigures) {
		row, fromHost := index[link.From]
		column, toHost := index[link.To]
		if _, hasFailed := failed[link.Pair()]; fromHost && toHost {
			cells = append(cells, cell{row*len(index) + column, link, hasFailed})
		}
	}
	for _, link := range links {
		add(link)
		delete(unmeasured, link.Pair())
	}
	for p := range unmeasured {
		add(&view.LinkFigures{Link: &model.Link{From: p.From, To: p.To}})
	}
	slices.SortFunc(cells, func(a, b cell) int { return cmp.Compare(a.at, b.at) })
	return cells
}

func (c cell) code(what view.Measure) uint16 {
	if c.failed {
		return failedCode
	}
	return codeOf(c.link.Figures[what].Value)
}

// codeOf gives zero for an unknown value.
func codeOf(value float64) uint16 {
	if value <= 0 {
		return 0
	}
	return uint16(min(max(math.Round(math.Log2(value)*codesPerDoubling)+codeOfOne, failedCode+1), math.MaxUint16))
}

// packCells takes two bytes a value where all pairs were measured, and six where few were.
func packCells(cells []cell, codeOfCell func(cell) uint16) []byte {
	put := binary.LittleEndian.AppendUint16
	packed, next := []byte{}, 0
	for _, c := range cells {
		code := codeOfCell(c)
		if code == 0 {
			continue
		}
		for gap := c.at - next; gap > 0; gap -= math.MaxUint16 {
			packed = put(put(packed, skipCode), uint16(min(gap, math.MaxUint16)))
		}
		packed, next = put(packed, code), c.at+1
	}
	return packed
}
