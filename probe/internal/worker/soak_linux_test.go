package worker

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"ape/internal/hold"
	"ape/internal/lists"
	"ape/probe/internal/wire"
	"ape/profile"
)

func TestSoakLeavesCoresToTheGPUsAndTheNetwork(t *testing.T) {
	for name, c := range map[string]struct {
		cores, quota, gpus, sharers, want int
		duty                              float64
	}{
		"a GPU host":          {112, 224, 8, 1, 102, 1},
		"a job with a quota":  {112, 16, 4, 1, 10, 1},
		"one core":            {1, 1, 0, 1, 1, 0.25},
		"hosts on two cores":  {2, 2, 0, 4, 1, 0.125},
		"hosts on many cores": {32, 32, 0, 4, 6, 1},
	} {
		cores, taken := make([]int, c.cores), map[int]bool{}
		for i := range cores {
			cores[i] = i
		}
		for place := range c.sharers {
			chosen, duty := soakCores(cores, c.quota, c.gpus, SoakCPU{Sharers: c.sharers, Place: place, RankCores: "1"})
			if len(chosen) != c.want || duty != c.duty || slices.Contains(chosen, 1) {
				t.Errorf("%s: %v for %g of the time", name, chosen, duty)
			}
			for _, cpu := range chosen {
				if taken[cpu] && duty == 1 {
					t.Errorf("%s: core %d is loaded twice", name, cpu)
				}
				taken[cpu] = true
			}
		}
	}
}

// The first GPU fails 10 s in. The second then either goes on, or hangs in its next call, as behind a lock of the driver.
func TestSoakTellsWhetherOneGPUTookOthersAlong(t *testing.T) {
	for _, takesAlong := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			s, began := &soak{timeout: 15 * time.Second, stop: stop}, time.Now()
			for _, name := range []string{"gpu0", "gpu1"} {
				d := hold.New(name, time.Second, 1)
				s.devices = append(s.devices, d)
				go d.Work(ctx, []hold.Load{{Name: profile.SoakMatmul, Step: func() (hold.Work, error) {
					time.Sleep(time.Second)
					switch late := time.Since(began) >= 10*time.Second; {
					case late && name == "gpu0":
						return hold.Work{}, errors.New("it fell off the bus")
					case late && takesAlong:
						<-t.Context().Done()
					}
					return hold.Work{Amount: 1, Took: time.Second}, nil
				}}})
			}
			time.Sleep(11500 * time.Millisecond)
			var last wire.Reply
			s.report(SoakReport{}, false, wire.Sink{Agent: wire.NewServer(nil, io.Discard)}, &last)
			troubles, want := wire.ResultOf[SoakReport](last).Troubles, []profile.Cause{profile.CauseDevice}
			if takesAlong {
				want = append(want, profile.CauseStalled)
			}
			if got := lists.Map(troubles, func(t SoakTrouble) profile.Cause { return t.Cause }); !slices.Equal(got, want) || !last.EndWorker ||
				time.Since(began)-troubles[0].Ago != 10*time.Second {
				t.Errorf("after %v: %+v", time.Since(began), troubles)
			}
		})
	}
}
