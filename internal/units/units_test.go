package units

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "8": 8, "010": 10, "8B": 8, "4KiB": 4096, "4 kib": 4096, "4Ki": 4096, "4kB": 4000, " 1.5MiB ": 1572864,
		"4.1MB": 4100000, ".5KiB": 512, "9223372036854775807": math.MaxInt64,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a number", "KiB": "not a number", "1e6": "not a number", "-1": "negative", "1.5": "whole", "0.1KiB": "whole",
		"1,5MB": "comma", "1,024": "comma", "8EiB": "too large", "4K": "4KiB", "4x": "unit", "1Gbit": "unit",
	} {
		if _, err := ParseSize(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseSize(%q): %v; want an error with %q", text, err, want)
		}
	}
}

func TestParseSizes(t *testing.T) {
	if got, err := ParseSizes("1MiB, 8,0,4KiB,4096"); err != nil || !slices.Equal(got, []int64{0, 8, 4096, 1 << 20}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, list := range []string{"", "8,,16", "1,024", "8,1,000kB", "8 16"} {
		if got, err := ParseSizes(list); err == nil {
			t.Errorf("ParseSizes(%q) = %v; want an error", list, got)
		}
	}
}

func TestDisplay(t *testing.T) {
	for _, c := range [][2]string{
		{Bytes(0), "0 B"}, {Bytes(1000), "1000 B"}, {Bytes(4096), "4 KiB"}, {Bytes(1500), "1.46 KiB"},
		{Bytes(100 << 20), "100 MiB"}, {Bytes(1<<20 - 1), "1 MiB"}, {Bytes(math.MaxInt64), "8 EiB"},
		{Seconds(1.234e-6), "1.23 µs"}, {Seconds(4.5e-7), "450 ns"}, {Seconds(0.02), "20.0 ms"}, {Seconds(9.996e-3), "10.0 ms"},
		{Seconds(0.9997), "1.00 s"}, {Seconds(4000), "4000 s"}, {Seconds(-2e-6), "-2.00 µs"}, {Seconds(0), "0 s"},
		{Seconds(math.NaN()), "n/a"}, {Rate(math.Inf(1)), "n/a"}, {Rate(47.8e6), "47.8 MB/s"}, {Rate(50e9), "50.0 GB/s"},
		{BitRate(100e9), "100 Gb/s"}, {BitRate(2.5e9), "2.5 Gb/s"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
