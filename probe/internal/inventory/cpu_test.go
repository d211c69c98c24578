package inventory

import (
	"testing"
)

func TestFormatCPUList(t *testing.T) {
	cpus := []int{11, 0, 2, 1, 8, 10, 2}
	if got, want := FormatCPUList(cpus), "0-2,8,10-11"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for want, cpus := range map[string][]int{"": nil, "0": {0}, "1,3": {3, 1}, "4-5": {4, 5}} {
		wantEqual(t, FormatCPUList(cpus), want)
	}
	if cpus[0] != 11 {
		t.Error("the argument was changed")
	}
}
