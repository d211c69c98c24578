//go:build linux

package rank

import (
	"math"
	"testing"
)

func TestWholeNumbersAsHalves(t *testing.T) {
	for n := 1; n <= exactHalves; n++ {
		half := halfOf(n)
		if got := math.Ldexp(1+float64(half%1024)/1024, int(half/1024)-15); got != float64(n) {
			t.Fatalf("%#x is %g, not %d", half, got, n)
		}
	}
}
