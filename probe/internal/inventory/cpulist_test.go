package inventory

import (
	"slices"
	"testing"
)

func TestParseCPUList(t *testing.T) {
	for list, want := range map[string][]int{
		"": nil, "\n": nil, "0": {0}, "0-2,8,10-11\n": {0, 1, 2, 8, 10, 11}, "4, 1-2, 2-3": {1, 2, 3, 4}, "65535": {65535},
	} {
		if got, err := ParseCPUList(list); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", list, got, err, want)
		}
	}
	for _, list := range []string{"a", "-1", "1-", "3-1", "1,,2", "1-2-3", "0-99999999999"} {
		if got, err := ParseCPUList(list); err == nil {
			t.Errorf("%q: got %v, want an error", list, got)
		}
	}
}

func TestFormatCPUList(t *testing.T) {
	cpus := []int{11, 0, 2, 1, 8, 10, 2}
	if got, want := FormatCPUList(cpus), "0-2,8,10-11"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if cpus[0] != 11 {
		t.Error("the argument was changed")
	}
}

func TestEverySetOfTenCPUsRoundTrips(t *testing.T) {
	for mask := range 1 << 10 {
		var want []int
		for cpu := range 10 {
			if mask>>cpu&1 == 1 {
				want = append(want, cpu)
			}
		}
		if got, err := ParseCPUList(FormatCPUList(want)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	}
}
