package sample

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"ape/profile"
)

func TestSummarize(t *testing.T) {
	samples := make([]time.Duration, 100)
	for i := range samples {
		samples[i] = time.Duration(100-i) * 2 * time.Second
	}
	// Tables of the sign test give the 40th and 61st of 100.
	want := profile.Stats{Count: 100, Batch: 2, Min: 1, Median: 50.5, Low: 40, High: 61, P99: 99}
	if got := Summarize(samples, 2); got != want {
		t.Errorf("%+v, want %+v", got, want)
	}
	want = profile.Stats{Count: 3, Batch: 2, Min: 98, Median: 99, Low: 98, High: 100}
	if got := Summarize(samples[:3], 2); got != want {
		t.Errorf("%+v, want %+v", got, want)
	}
}

func TestIntervalCoversTheMedianOfSkewedTimes(t *testing.T) {
	const trials = 2000
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{6, 20, 199, 200, 500} {
		covered, samples := 0, make([]time.Duration, n)
		for range trials {
			for i := range samples {
				samples[i] = time.Duration(random.ExpFloat64() * float64(time.Second))
			}
			if s := Summarize(samples, 1); s.Low <= math.Ln2 && math.Ln2 <= s.High {
				covered++
			}
		}
		if share := float64(covered) / trials; share < 0.94 || share > 0.98 {
			t.Errorf("%d samples: covered %.3f of the time", n, share)
		}
	}
}

func TestTight(t *testing.T) {
	for stats, want := range map[profile.Stats]bool{
		{Count: 20, Low: 99.5, Median: 100, High: 101}: true,
		{Count: 19, Low: 100, Median: 100, High: 100}:  false,
		{Count: 999, Low: 99, Median: 100, High: 102}:  false,
	} {
		if Tight(stats) != want {
			t.Errorf("%+v: want %v", stats, want)
		}
	}
}
