package stats

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestMedianAndQuantile(t *testing.T) {
	if odd, even := Median([]float64{9, 1, 2}), Median([]float64{9, 1, 2, 4}); odd != 2 || even != 3 {
		t.Errorf("the medians are %g and %g, want 2 and 3", odd, even)
	}
	values := make([]float64, 100_000)
	for i := range values {
		values[i] = float64(len(values) - i)
	}
	if got := Quantile(values, 0.8); math.Abs(got-80_000) > 20 || values[0] != 100_000 {
		t.Errorf("the quantile is %g, and the first value is now %g", got, values[0])
	}
}

// The ranks are those of the sign test's tables.
func TestOutsideInterval(t *testing.T) {
	for n, want := range map[int]int{1: 0, 8: 0, 9: 1, 20: 5, 100: 39, 1000: 468} {
		if got := OutsideInterval(n); got != want {
			t.Errorf("of %d samples %d lie below the interval, want %d", n, got, want)
		}
	}
}

func TestScatterIgnoresOutliers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	ratios := make([]float64, 2000)
	for i := range ratios {
		ratios[i] = 2 * math.Exp(0.03*random.NormFloat64())
		if i%50 == 0 {
			ratios[i] /= 100
		}
	}
	if median, sigma := Scatter(ratios); math.Abs(median/2-1) > 0.01 || math.Abs(sigma/0.03-1) > 0.1 {
		t.Errorf("the median is %g and the scatter %g, want 2 and 0.03", median, sigma)
	}
}
