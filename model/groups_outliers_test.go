package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/fabric"
	"ape/profile"
)

// starvedSurvey is a real survey in Mbit/s, a round on each line. Links carry 40 and the uplink 20, and host 6 sends at 16.
// In the first round that holds up the acknowledgements of the flow from 2 to 6.
const starvedSurvey = `8>7=37.4 4>1=38.1 5>3=38.1 6>2=15.5 7>8=36.8 1>4=37.6 3>5=37.7 2>6=12.6
8>6=8.1 4>7=37.6 5>1=8.8 6>3=15.5 7>2=10.5 1>8=37.9 3>4=10.4 2>5=37.7
8>3=4.5 4>2=4.5 5>8=5.0 6>4=4.3 7>5=5.1 1>6=4.4 3>7=4.6 2>1=4.7
8>4=37.8 4>5=9.3 5>6=38.0 6>7=9.3 7>1=37.5 1>3=9.4 3>2=37.8 2>8=9.4
8>2=9.7 4>8=37.7 5>4=9.5 6>5=15.0 7>6=7.2 1>7=37.8 3>1=9.2 2>3=37.8
8>5=5.0 4>6=4.4 5>7=4.6 6>1=4.2 7>3=4.9 1>2=4.4 3>8=4.6 2>4=5.3
8>1=38.1 4>3=9.5 5>2=38.1 6>8=9.7 7>4=37.8 1>5=9.3 3>6=37.7 2>7=9.0`

func TestOneStarvedFlowMakesNoGroup(t *testing.T) {
	const bytes = 7680
	var timings []profile.Timing
	for round, line := range strings.Split(starvedSurvey, "\n") {
		for _, text := range strings.Fields(line) {
			flow, mbit := profile.Timing{Pattern: profile.UnderLoad, Bytes: bytes, Round: round + 1}, 0.0
			if _, err := fmt.Sscanf(text, "%1s>%1s=%f", &flow.From, &flow.To, &mbit); err != nil {
				t.Fatal(err)
			}
			flow.Median = 8 * bytes / (mbit * 1e6)
			timings = append(timings, flow)
		}
	}
	for lost := range 8 { // rounds count from 1, so the first try loses none
		kept := slices.DeleteFunc(slices.Clone(timings), func(flow profile.Timing) bool { return flow.Round == lost })
		if got, want := fmt.Sprint(levelsOf(modelOf(kept...), nil)), "[[[1 4 7 8] [2 3 5 6]]]"; got != want {
			t.Errorf("without round %d: got %s, want %s", lost, got, want)
		}
	}
}

func TestACutSurveyKeepsSmallRacksApart(t *testing.T) {
	right := 0
	for seed := range uint64(40) {
		f := mapped(fabric.Shaped(seed, 50e6, 2, 2, 4), everyPair, 4)
		if fmt.Sprint(levelsOf(Build(f.Run), nil)[0]) == fmt.Sprint(canonical(f.Leaves())) {
			right++
		}
	}
	// Four rounds of seven often say too little. Joining on one flow would leave 8 right.
	if right < 13 {
		t.Errorf("%d of 40 maps are right", right)
	}
}
