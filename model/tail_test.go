package model

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"ape/internal/stats"
	"ape/profile"
)

// checkExtrapolation predicts far beyond noisy sweeps, and returns the median and 95th percentile errors.
func checkExtrapolation(tb testing.TB, f truth, last int64) (typical, bad float64) {
	tb.Helper()
	var misses []float64
	covered := 0
	for seed := range uint64(500) {
		m := modelOf(sweep(f, powersOfTwo(last), 0.025, seed)...)
		for _, n := range []int64{8 * mib, gib} {
			p, err := m.Predict("a", "b", n)
			if err != nil || p.Basis != Extrapolated {
				tb.Fatalf("seed %d: %+v, %v", seed, p, err)
			}
			misses = append(misses, miss(p.Seconds, f(n)))
			if p.Low <= f(n) && f(n) <= p.High {
				covered++
			}
		}
	}
	typical, bad, worst := quantile(misses, 0.5), quantile(misses, 0.95), quantile(misses, 1)
	if typical > 0.02 || bad > 0.05 || worst > 0.12 || covered < len(misses)*95/100 {
		tb.Errorf("sweep to %d: errors %.3f median, %.3f at 95%%, %.3f at worst; %d of %d covered",
			last, typical, bad, worst, covered, len(misses))
	}
	return typical, bad
}

func TestExtrapolation(t *testing.T) {
	checkExtrapolation(t, shaped, 512*kib)
	checkExtrapolation(t, shaped, 2*mib)
	checkExtrapolation(t, infiniBand(8*kib), 2*mib)
	checkExtrapolation(t, infiniBand(64*kib), 4*mib)
}

func BenchmarkFitExtrapolation(b *testing.B) {
	for b.Loop() {
		typical, bad := checkExtrapolation(b, shaped, 512*kib)
		b.ReportMetric(100*typical, "%median")
		b.ReportMetric(100*bad, "%p95")
	}
}

func TestExtrapolationOfRealCurves(t *testing.T) {
	var misses []float64
	covered := 0
	for name, timings := range realCurves(t) {
		want := timings[len(timings)-1]
		short := slices.DeleteFunc(timings, func(t profile.Timing) bool { return t.Bytes > mib })
		p, err := modelOf(short...).Predict("a", "b", want.Bytes)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		t.Logf("%s: %.3f (%.3f to %.3f) of the measured time", name, p.Seconds/want.Median, p.Low/want.Median, p.High/want.Median)
		misses = append(misses, miss(p.Seconds, want.Median))
		if p.Low <= want.Median && want.Median <= p.High {
			covered++
		}
	}
	t.Logf("median error %.1f%%, %d of %d covered", 100*stats.Median(misses), covered, len(misses))
	if stats.Median(misses) > 0.03 || covered < len(misses)*3/4 {
		t.Error("want a median error of at most 3%, and three quarters covered")
	}
}

func TestIntervalWidensWithDistance(t *testing.T) {
	link := modelOf(sweep(shaped, powersOfTwo(512*kib), 0.02, 1)...).Links[0]
	previous := 1.0
	for _, n := range []int64{512 * kib, mib, 8 * mib, gib} {
		p := link.At(n)
		if p.High/p.Low <= previous {
			t.Errorf("%d bytes: %+v is no wider than %g", n, p, previous)
		}
		previous = p.High / p.Low
	}
}

func TestFewSizes(t *testing.T) {
	ib, rate := infiniBand(8*kib), []profile.Timing{stream(mib, 47.8e6)}
	for name, c := range map[string]struct {
		f         truth
		sizes     []int64
		streams   []profile.Timing
		bytes     int64
		tolerance float64 // zero if there must be no answer
	}{
		"one size, the same":     {ib, []int64{mib}, nil, mib, 1e-9},
		"one size, near":         {ib, []int64{mib}, nil, 1500000, 0.05},
		"one size, far above":    {ib, []int64{mib}, nil, gib, 0},
		"one size, far below":    {ib, []int64{mib}, nil, 8, 0},
		"tiny sizes are alike":   {ib, []int64{8}, nil, 0, 0.01},
		"latency-bound":          {ib, powersOfTwo(4 * kib), nil, mib, 0},
		"inside the burst":       {shaped, powersOfTwo(16 * kib), nil, mib, 0},
		"just past the burst":    {shaped, powersOfTwo(64 * kib), nil, 8 * mib, 0},
		"ends on a jump":         {infiniBand(64 * kib), powersOfTwo(128 * kib), nil, gib, 0},
		"ends on bisected jump":  {infiniBand(64 * kib), append(powersOfTwo(64*kib), 64*kib+1), nil, gib, 0},
		"jump before the end":    {infiniBand(128 * kib), powersOfTwo(mib), nil, gib, 0.01},
		"one size and a stream":  {shaped, []int64{8}, rate, 8 * mib, 0.01},
		"burst and a stream":     {shaped, powersOfTwo(16 * kib), rate, 8 * mib, 0.01},
		"stream of tiny sizes":   {shaped, []int64{8}, []profile.Timing{stream(8, 1e6)}, 8 * mib, 0},
		"only a stream":          {shaped, nil, rate, 8, 0},
		"three far-apart sizes":  {shaped, []int64{8, 4 * kib, mib}, nil, 8 * mib, 0.04},
		"two large sizes":        {shaped, []int64{mib, 2 * mib}, nil, gib, 0.02},
		"large sizes, far below": {ib, []int64{mib, 2 * mib, 4 * mib}, nil, 8, 0},
		"small sizes, below":     {ib, []int64{256, kib, 4 * kib}, nil, 8, 0.01},
	} {
		p, err := modelOf(append(sweep(c.f, c.sizes, 0, 0), c.streams...)...).Predict("a", "b", c.bytes)
		want := c.f(c.bytes)
		if c.tolerance == 0 {
			if !errors.Is(err, ErrUnmeasured) || !strings.Contains(err.Error(), "\nhint: ") {
				t.Errorf("%s: %+v, %v; want a refusal", name, p, err)
			}
		} else if err != nil || miss(p.Seconds, want) > c.tolerance || p.Low > want || p.High < want {
			t.Errorf("%s: %+v, %v; want %g", name, p, err, want)
		}
	}
}

func TestLine(t *testing.T) {
	intercept, slope := modelOf(sweep(infiniBand(8*kib), powersOfTwo(4*mib), 0, 0)...).Links[0].Line()
	if miss(intercept, 1e-6) > 0.001 || miss(1/slope, 50e9) > 0.001 {
		t.Errorf("got %g s and %g B/s", intercept, 1/slope)
	}
	if intercept, slope = modelOf(transit("a", "b", 8, 1e-6)).Links[0].Line(); intercept != 1e-6 || slope != 0 {
		t.Errorf("one size gives %g and %g", intercept, slope)
	}
}
