package matmul

import (
	"errors"
	"math"
	"testing"

	"ape/internal/payload"
)

// spotsOf computes only the values that are checked. It rounds each partial sum with round, and leaves out the first skipped terms.
func spotsOf(f BF16, skipped int, round func(float64) float64) []uint16 {
	n := f.problem.n
	a, b, product := make([]uint16, n*n), make([]uint16, n*n), make([]uint16, n*n)
	f.Fill(a, b)
	for _, index := range f.problem.indices() {
		var sum float64
		for k := skipped; k < n; k++ {
			sum = round(sum + float64(widen(a[index/n*n+k]))*float64(widen(b[k*n+index%n])))
		}
		product[index] = narrow(float32(keeping(8, math.RoundToEven)(sum)))
	}
	return product
}

func keeping(bits int, round func(float64) float64) func(float64) float64 {
	return func(x float64) float64 {
		fraction, exponent := math.Frexp(x)
		return math.Ldexp(round(math.Ldexp(fraction, bits)), exponent-bits)
	}
}

func TestBF16CheckAllowsRoundingAndNoMore(t *testing.T) {
	for _, n := range []int{1, 67, 1500} {
		f := NewBF16(n)
		for name, c := range map[string]struct {
			product []uint16
			wrong   bool
		}{
			"rounded sums":   {spotsOf(f, 0, keeping(24, math.RoundToEven)), false},
			"truncated sums": {spotsOf(f, 0, keeping(24, math.Trunc)), false},
			"sums in bf16":   {spotsOf(f, 0, keeping(8, math.RoundToEven)), n > 1},
			"one term lost":  {spotsOf(f, 1, keeping(24, math.RoundToEven)), true},
			"stale":          {make([]uint16, n*n), true},
		} {
			if err := f.Check(c.product); errors.Is(err, payload.ErrWrong) != c.wrong {
				t.Errorf("N = %d, %s: %v", n, name, err)
			}
		}
	}
}
