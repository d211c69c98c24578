package fairshare

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// exactEnds raises the rates by the least room that is left, and starts anew after every flow.
func exactEnds(capacities []float64, flows []Flow) []float64 {
	flows, ends := slices.Clone(flows), make([]float64, len(flows))
	for now := 0.0; slices.ContainsFunc(flows, func(f Flow) bool { return f.Bytes > 1e-9 }); {
		rates, room, stopped := make([]float64, len(flows)), slices.Clone(capacities), make([]bool, len(flows))
		for range flows {
			parts, rise := make([]float64, len(room)), math.Inf(1)
			for i, f := range flows {
				stopped[i] = f.Bytes <= 1e-9 || rates[i] > f.Ceiling-1e-9 || slices.ContainsFunc(f.Path, func(u Use) bool { return room[u.Channel] < 1e-9 })
				for _, use := range f.Path {
					if !stopped[i] {
						parts[use.Channel] += use.Part
						rise = min(rise, room[use.Channel]/parts[use.Channel])
					}
				}
				if !stopped[i] {
					rise = min(rise, f.Ceiling-rates[i])
				}
			}
			for i, f := range flows {
				if stopped[i] {
					continue
				}
				rates[i] += rise
				for _, use := range f.Path {
					room[use.Channel] -= rise * use.Part
				}
			}
		}
		step := math.Inf(1)
		for i, f := range flows {
			if rates[i] > 0 {
				step = min(step, f.Bytes/rates[i])
			}
		}
		now += step
		for i := range flows {
			if rates[i] > 0 {
				flows[i].Bytes, ends[i] = flows[i].Bytes-step*rates[i], now
			}
		}
	}
	return ends
}

func TestPlayIsCloseToADivisionAfterEveryFlow(t *testing.T) {
	for seed := range uint64(100) {
		lot := rand.New(rand.NewPCG(seed, 0))
		capacities := []float64{math.Inf(1)}
		for range 8 {
			capacities = append(capacities, 1+4*lot.Float64())
		}
		flows := make([]Flow, 1+lot.IntN(40))
		for i := range flows {
			flows[i] = Flow{Bytes: float64(lot.IntN(100)), Ceiling: 0.1 + 3*lot.Float64()}
			for _, channel := range lot.Perm(len(capacities))[:lot.IntN(4)] {
				flows[i].Path = append(flows[i].Path, Use{channel, 1 / float64(1+lot.IntN(3))})
			}
		}
		ends, peaks := Play(capacities, flows)
		for i, want := range exactEnds(capacities, flows) {
			if math.Abs(ends[i].Seconds-want) > 2*lateness*want {
				t.Errorf("seed %d: flow %d ends at %v, want %v", seed, i, ends[i].Seconds, want)
			}
		}
		for c, peak := range peaks {
			if peak > capacities[c]*(1+1e-9) {
				t.Errorf("seed %d: channel %d carried %v of %v", seed, c, peak, capacities[c])
			}
		}
	}
}
