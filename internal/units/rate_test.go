package units

import "testing"

func TestParseRate(t *testing.T) {
	for text, want := range map[string]float64{
		"80Gb/s": 10e9, "80 Gbps": 10e9, "400Mbit/s": 50e6, " 11.5GB/s": 11.5e9, "1GiB/s": 1 << 30, "2 MBytes/sec": 2e6,
		"100": 0, "100G": 0, "100GB": 0, "100gb/s": 0, "1,5GB/s": 0, "-1GB/s": 0, "": 0,
	} {
		if got, err := ParseRate(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("ParseRate(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}
