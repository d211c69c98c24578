package html

import "ape/report/internal/view"

// curve is a line for drawCurves in curves.js.
type curve struct {
	Name   string       `json:"name"`
	Hue    int          `json:"hue"`
	Dashed bool         `json:"dashed,omitempty"`
	Points [][2]rounded `json:"points"`
	// Band is [x, lowest, highest].
	Band  [][3]rounded `json:"band,omitempty"`
	Marks []mark       `json:"marks,omitempty"`
}

// mark is a place on the horizontal axis. Its Label is ape's own text, never a host's.
type mark struct {
	At    rounded `json:"at"`
	Label string  `json:"label"`
}

// bandOf draws the medians, within the range of all values. step is the length on the horizontal axis of one unit of At.
func bandOf(name string, hue int, spreads []view.SpreadAt, step float64) curve {
	c := curve{Name: name, Hue: hue, Points: [][2]rounded{}}
	for _, s := range spreads {
		x := rounded(float64(s.At) * step)
		c.Points = append(c.Points, [2]rounded{x, rounded(s.Median)})
		if s.Count > 1 {
			c.Band = append(c.Band, [3]rounded{x, rounded(s.Low), rounded(s.High)})
		}
	}
	return c
}
