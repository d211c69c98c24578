package main

import (
	"io"
	"math"
	"testing"
)

func TestJudge(t *testing.T) {
	for _, test := range []struct {
		ratios []float64
		passes bool
	}{
		{[]float64{0.97}, true},
		{[]float64{0.5, 1, 0.99}, true},
		{[]float64{0.96, 1.1, 0.96}, false},
		{[]float64{1.1, 0.9}, false},
		{[]float64{8}, false},
		{[]float64{math.NaN()}, false},
		{nil, false},
	} {
		err := kit{out: io.Discard}.judge(&comparison{target: copyTarget, ratios: test.ratios})
		if (err == nil) != test.passes {
			t.Errorf("%v: %v", test.ratios, err)
		}
	}
}
