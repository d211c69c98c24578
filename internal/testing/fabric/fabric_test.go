package fabric

import (
	"math"
	"reflect"
	"testing"
)

func TestFlowsShareAnUplinkMaxMinFairly(t *testing.T) {
	config := Shaped(1, 100, 4, 4)
	var racks [2][]int
	for host := range 8 {
		leaf := New(config).Leaf(host)
		racks[leaf] = append(racks[leaf], host)
	}
	a, b := racks[0], racks[1]
	config.SlowHosts = []SlowHost{{Host: a[0], Out: 0.1}}
	got := New(config).Rates([]Pair{{a[0], b[0]}, {a[1], b[1]}, {a[2], b[2]}, {b[0], a[0]}, {a[3], a[1]}})
	for i, want := range []float64{10, 45, 45, 100, 100} {
		if math.Abs(got[i]-want) > 1e-6 {
			t.Errorf("flow %d: rate %g, want %g", i, got[i], want)
		}
	}
}

func TestASeedFixesTheRecords(t *testing.T) {
	survey := func(seed uint64) *Fabric {
		f := New(InfiniBand(seed, 3, 8))
		f.Survey(23)
		return f
	}
	if !reflect.DeepEqual(survey(1).Run, survey(1).Run) {
		t.Error("one seed gave two runs")
	}
	if reflect.DeepEqual(survey(1).Leaves(), survey(2).Leaves()) {
		t.Error("two seeds gave one wiring")
	}
}
