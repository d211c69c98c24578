package model

import (
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"ape/internal/stats"
	"ape/profile"
)

const noisyCurve = "osu-ib-azureaks"

// checkWorstError returns the largest error at any measured size of a clean curve.
func checkWorstError(tb testing.TB, curves map[string][]profile.Timing) float64 {
	tb.Helper()
	var worst float64
	for name, timings := range curves {
		link := modelOf(timings...).Links[0]
		if (link.Warning != "") != (name == noisyCurve) || len(link.Segments) > 6 {
			tb.Errorf("%s: %d segments, warning %q", name, len(link.Segments), link.Warning)
		}
		if name == noisyCurve {
			continue
		}
		for _, t := range timings {
			e := miss(link.At(t.Bytes).Seconds, t.Median)
			if worst = max(worst, e); e > 0.12 {
				tb.Errorf("%s: %.1f%% off at %d bytes, want at most 12%%", name, 100*e, t.Bytes)
			}
		}
	}
	return worst
}

// checkLeaveOneOut returns the pooled median error at a size that the fit did not see.
func checkLeaveOneOut(tb testing.TB, curves map[string][]profile.Timing) float64 {
	tb.Helper()
	var misses []float64
	for _, timings := range curves {
		for i, t := range timings {
			link := modelOf(slices.Delete(slices.Clone(timings), i, i+1)...).Links[0]
			misses = append(misses, miss(link.At(t.Bytes).Seconds, t.Median))
		}
	}
	pooled := stats.Median(misses)
	if pooled > 0.025 {
		tb.Errorf("pooled median error %.2f%%, want at most 2.5%%", 100*pooled)
	}
	return pooled
}

func TestFitRealCurves(t *testing.T) {
	curves := realCurves(t)
	t.Logf("worst %.2f%%, left out %.2f%%", 100*checkWorstError(t, curves), 100*checkLeaveOneOut(t, curves))
	// The NetPIPE curve has many sizes 3 bytes apart, which are easy: the target must hold without it.
	maps.DeleteFunc(curves, func(_ string, timings []profile.Timing) bool { return len(timings) > 100 })
	t.Logf("left out, powers of two only: %.2f%%", 100*checkLeaveOneOut(t, curves))
}

func BenchmarkFitWorstError(b *testing.B) {
	curves := realCurves(b)
	for b.Loop() {
		b.ReportMetric(100*checkWorstError(b, curves), "%worst")
	}
}

func BenchmarkFitLeaveOneOut(b *testing.B) {
	curves := realCurves(b)
	for b.Loop() {
		b.ReportMetric(100*checkLeaveOneOut(b, curves), "%median")
	}
}

func TestFitKeepsBisectedJump(t *testing.T) {
	const limit = 12000
	f := infiniBand(limit)
	sizes := append(powersOfTwo(64*mib), 12288, 10240, 11264, 11776, limit, limit+1)
	for seed := range uint64(50) {
		link := modelOf(sweep(f, sizes, 0.01, seed)...).Links[0]
		if link.Warning != "" {
			t.Errorf("seed %d: %s", seed, link.Warning)
		}
		for _, n := range []int64{0, 8, 3000, limit, limit + 1, 14000, 100000, 3 * mib, gib} {
			if got := link.At(n).Seconds; miss(got, f(n)) > 0.04 {
				t.Errorf("seed %d: %d bytes take %g, want %g", seed, n, got, f(n))
			}
		}
	}
}

func TestIntervalCoversJumpBetweenSizes(t *testing.T) {
	for _, limit := range []int64{8192, 12000, 16383} {
		f := infiniBand(limit)
		link := modelOf(sweep(f, powersOfTwo(mib), 0, 0)...).Links[0]
		for n := int64(8192); n <= 16384; n += 512 {
			if p := link.At(n); p.Low > f(n) || p.High < f(n) || p.Basis != Measured {
				t.Errorf("limit %d, %d bytes: %+v, want %g inside", limit, n, p, f(n))
			}
		}
	}
}

func TestFitIsNotForcedToRise(t *testing.T) {
	dips := func(n int64) float64 {
		if n > 4*kib {
			return 3e-6 + float64(n)/50e9
		}
		return 1e-6 + float64(n)/1e9
	}
	link := modelOf(sweep(dips, powersOfTwo(mib), 0, 0)...).Links[0]
	if len(link.Segments) != 2 || link.At(8*kib).Seconds >= link.At(4*kib).Seconds || link.Warning != "" {
		t.Errorf("got %+v", link)
	}
}

func TestFitOfVeryManySizes(t *testing.T) {
	f := infiniBand(12000)
	var sizes []int64
	for n := range int64(100000) {
		sizes = append(sizes, 1+n*7)
	}
	link := modelOf(sweep(f, sizes, 0.01, 1)...).Links[0]
	for _, n := range sizes {
		if got := link.At(n).Seconds; miss(got, f(n)) > 0.02 {
			t.Fatalf("%d bytes take %g, want %g", n, got, f(n))
		}
	}
}

func TestNoisyRunsWarn(t *testing.T) {
	for seed := range uint64(50) {
		if w := modelOf(sweep(shaped, powersOfTwo(4*mib), 0.02, seed)...).Links[0].Warning; w != "" {
			t.Errorf("seed %d, 2%% noise: %s", seed, w)
		}
		if modelOf(sweep(shaped, powersOfTwo(4*mib), 0.4, seed)...).Links[0].Warning == "" {
			t.Errorf("seed %d, 40%% noise: no warning", seed)
		}
	}
	wide := transit("a", "b", mib, 1e-3)
	wide.Low, wide.High = 0.9e-3, 2e-3
	if link := modelOf(wide).Links[0]; link.Warning == "" || link.At(mib).High < 1.99e-3 {
		t.Errorf("wide interval: %+v", link)
	}
}

func TestAnyTimingsGivePositiveOrderedPredictions(t *testing.T) {
	size := rapid.OneOf(rapid.Int64Range(0, 100), rapid.Int64Range(gib, gib+9), rapid.Int64Range(0, gib), rapid.Int64Min(0))
	timing := rapid.Custom(func(t *rapid.T) profile.Timing {
		return transit("a", "b", size.Draw(t, "bytes"), math.Pow(10, rapid.Float64Range(-9, 3).Draw(t, "log")))
	})
	timings := rapid.SliceOfN(timing, 1, 40)
	for seed := range 2000 {
		link := modelOf(timings.Example(seed)...).Links[0]
		sizes := []int64{0, size.Example(seed), math.MaxInt64}
		for _, p := range link.Points {
			sizes = append(sizes, p.Bytes, p.Bytes-1, p.Bytes/2)
		}
		for _, n := range sizes {
			p := link.At(n)
			ordered := 0 < p.Low && p.Low <= p.Seconds && p.Seconds <= p.High
			if !ordered || math.IsInf(p.High, 0) || len(link.Segments) > 6 {
				t.Fatalf("seed %d, %d bytes: %+v from %+v", seed, n, p, link.Curve)
			}
		}
	}
}
