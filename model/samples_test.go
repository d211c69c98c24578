package model

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ape/internal/testing/need"
	"ape/profile"
)

const kib, mib, gib = 1 << 10, 1 << 20, 1 << 30

// truth is the real transit time of a made-up link.
type truth func(bytes int64) float64

// infiniBand has 1 us and 50 GB/s, with a slower eager protocol up to a limit and a handshake above it.
func infiniBand(eagerLimit int64) truth {
	return func(bytes int64) float64 {
		if bytes <= eagerLimit {
			return 1e-6 + float64(bytes)/30e9
		}
		return 4e-6 + float64(bytes)/50e9
	}
}

// shaped is 400 Mbit/s behind a token bucket that lets 32 KB through at once.
func shaped(bytes int64) float64 {
	return 20e-6 + float64(min(bytes, 32000))/2e9 + float64(max(0, bytes-32000))/47.8e6
}

func powersOfTwo(last int64) []int64 {
	var sizes []int64
	for n := int64(1); n <= last; n *= 2 {
		sizes = append(sizes, n)
	}
	return sizes
}

func transit(from, to string, bytes int64, seconds float64) profile.Timing {
	return profile.Timing{Pattern: profile.Transit, From: from, To: to, Bytes: bytes, Stats: profile.Stats{Median: seconds}}
}

func stream(bytes int64, bytesPerSecond float64) profile.Timing {
	t := transit("a", "b", bytes, float64(bytes)/bytesPerSecond)
	t.Pattern = profile.Stream
	return t
}

// sweep times the link a to b. The noise is a relative standard deviation.
func sweep(f truth, sizes []int64, noise float64, seed uint64) []profile.Timing {
	random := rand.New(rand.NewPCG(seed, 0))
	var timings []profile.Timing
	for _, n := range sizes {
		timings = append(timings, transit("a", "b", n, f(n)*math.Exp(noise*random.NormFloat64())))
	}
	return timings
}

func modelOf(timings ...profile.Timing) *Model { return Build(&profile.Run{Timings: timings}) }

func miss(got, want float64) float64 { return math.Abs(got/want - 1) }

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1))]
}

// realCurves reads the first table of each published benchmark output, by name.
func realCurves(tb testing.TB) map[string][]profile.Timing {
	tb.Helper()
	paths, err := filepath.Glob(filepath.Join(need.SharedData(tb), "latency", "*.txt"))
	if err != nil || len(paths) == 0 {
		tb.Fatalf("no latency curves found: %v", err)
	}
	curves := map[string][]profile.Timing{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			tb.Fatal(err)
		}
		name := strings.TrimSuffix(filepath.Base(path), ".txt")
		if curves[name] = firstTable(name, string(text)); len(curves[name]) < 23 {
			tb.Fatalf("%s: only %d rows", name, len(curves[name]))
		}
	}
	return curves
}

func firstTable(name, text string) []profile.Timing {
	column, unit := 2, 1e-6
	if strings.HasPrefix(name, "osu") {
		column = 1
	} else if strings.HasPrefix(name, "netpipe") {
		unit = 1
	}
	var rows []profile.Timing
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > column {
			bytes, sizeErr := strconv.ParseInt(fields[0], 10, 64)
			value, timeErr := strconv.ParseFloat(fields[column], 64)
			if sizeErr == nil && timeErr == nil {
				rows = append(rows, transit("a", "b", bytes, value*unit))
				continue
			}
		}
		if len(rows) > 0 {
			break
		}
	}
	return rows
}
