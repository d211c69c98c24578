package lists

import (
	"reflect"
	"slices"
	"testing"
)

func TestGroupByKeepsTheOrderOfFirstItems(t *testing.T) {
	got := GroupBy([]string{"bb", "a", "cc", "ddd", "e"}, func(s string) int { return len(s) })
	if want := [][]string{{"bb", "cc"}, {"a", "e"}, {"ddd"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEvenSample(t *testing.T) {
	for n, want := range map[int][]int{-1: {}, 0: {}, 2: {0, 2}, 9: {0, 1, 2, 3}} {
		if got := EvenSample([]int{0, 1, 2, 3}, n); !slices.Equal(got, want) {
			t.Errorf("%d items: got %v, want %v", n, got, want)
		}
	}
}
