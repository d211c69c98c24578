package report

import (
	"io"
	"testing"
)

func TestSimGridWarnsOfAPairThatItCannotShow(t *testing.T) {
	run := cluster{hosts: numbered(4)}.run()
	for i, timing := range run.Timings {
		if timing.From == "n02" && timing.To == "n04" {
			run.Timings[i].Stats = transit("", "", 0, 2*timing.Median).Stats
		}
	}
	var warnings string
	must(t, Export(io.Discard, run, "simgrid", func(warning string) { warnings += warning }))
	contains(t, warnings, ": n02 to n04.")
}
