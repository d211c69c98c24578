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

func surveyOf(t *testing.T, rounds string) (timings []profile.Timing) {
	const bytes = 7680
	for round, line := range strings.Split(rounds, "\n") {
		for _, text := range strings.Fields(line) {
			flow, mbit := profile.Timing{Pattern: profile.UnderLoad, Bytes: bytes, Round: round + 1}, 0.0
			if _, err := fmt.Sscanf(text, "%1s>%1s=%f", &flow.From, &flow.To, &mbit); err != nil {
				t.Fatal(err)
			}
			flow.Median = 8 * bytes / (mbit * 1e6)
			timings = append(timings, flow)
		}
	}
	return timings
}

func TestOneStarvedFlowMakesNoGroup(t *testing.T) {
	timings := surveyOf(t, starvedSurvey)
	for lost := range 8 { // rounds count from 1, so the first try loses none
		kept := slices.DeleteFunc(slices.Clone(timings), func(flow profile.Timing) bool { return flow.Round == lost })
		if got, want := fmt.Sprint(levelsOf(modelOf(kept...), nil)), "[[[1 4 7 8] [2 3 5 6]]]"; got != want {
			t.Errorf("without round %d: got %s, want %s", lost, got, want)
		}
	}
}

// sevenHostSurvey is the whole survey of real racks of 4 and 3, in MB/s. The uplinks are as fast as one link.
const sevenHostSurvey = `4>2=12.0 7>8=11.8 6>3=5.8 2>1=6.0 8>4=4.8 3>7=11.8 1>6=6.4
4>1=5.9 7>4=6.4 6>7=5.6 2>6=11.7 8>2=5.2 3>8=11.8 1>3=11.6
4>3=5.8 7>1=11.8 6>4=11.7 2>7=5.9 8>6=4.7 3>2=6.2 1>8=11.6
4>7=5.8 7>6=4.7 6>2=11.6 2>8=5.9 8>3=9.4 3>1=11.8 1>4=6.7
4>6=12.3 7>2=6.6 6>8=6.5 2>3=5.7 8>1=11.4 3>4=5.0 1>7=12.5
4>8=5.6 7>3=11.2 6>1=5.5 2>4=11.8 8>7=10.8 3>6=5.6 1>2=4.6`

func TestAStoredSurveyOfSevenHostsGivesItsRacks(t *testing.T) {
	if got, want := fmt.Sprint(levelsOf(modelOf(surveyOf(t, sevenHostSurvey)...), nil)), "[[[1 3 7 8] [2 4 6]]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// The survey fits racks of 1,2 and 3,4 as well as racks of 1,4 and 2,3.
func TestASurveyThatLeavesTwoWiringsAsksForTheFlowsThatTellThemApart(t *testing.T) {
	survey := `1>2=40 2>3=40 3>4=40 4>1=40
1>3=20 2>4=20 3>1=20 4>2=20
1>4=40 2>1=40 3>2=40 4>3=40`
	m := modelOf(surveyOf(t, survey)...)
	if len(m.Groups) != 1 || !strings.Contains(m.WhyUngrouped, "leave it open") {
		t.Errorf("guessed %v. %s", levelsOf(m, nil), m.WhyUngrouped)
	}
	for _, round := range m.Experiments(4) {
		survey += "\n"
		crosses := func(f Flow) bool { return (f.From < "3") != (f.To < "3") }
		rate := 20
		if slices.ContainsFunc(round, func(f Flow) bool { return !crosses(f) }) {
			rate = 40 // at most one flow crosses each way
		}
		for _, f := range round {
			survey += fmt.Sprintf("%s>%s=%d ", f.From, f.To, rate)
		}
	}
	if got, want := fmt.Sprint(levelsOf(modelOf(surveyOf(t, survey)...), nil)), "[[[1 2] [3 4]]]"; got != want {
		t.Errorf("got %s, want %s, from\n%s", got, want, survey)
	}
}

func TestACutSurveyNeverSplitsARack(t *testing.T) {
	for seed := range uint64(40) {
		f := mapped(fabric.Shaped(seed, 50e6, 4, 4), everyPair, 4)
		if m := Build(f.Run); len(m.Groups) > 2 {
			t.Errorf("seed %d: %v", seed, levelsOf(m, nil))
		}
	}
}

func TestLatencyShowsGroupsAtAnySize(t *testing.T) {
	config := fabric.InfiniBand(1, 4, 4)
	config.Hop, config.LatencyNoise = 0.4e-6, 0.05
	for _, bytes := range []int64{8, 8 * kib, mib} {
		f := mapped(config, everyPair, 0)
		for i := range f.Run.Timings {
			f.Run.Timings[i].Bytes = bytes
		}
		if m := Build(f.Run); fmt.Sprint(levelsOf(m, nil)) != fmt.Sprint([][][]string{f.Leaves()}) || m.WhyUngrouped != "" {
			t.Errorf("%d bytes: %v %s", bytes, levelsOf(m, nil), m.WhyUngrouped)
		}
	}
}

func TestSlowHostsAreNoGroupAtSizesWhereTheySetTheTime(t *testing.T) {
	for _, share := range []float64{0.1, 0.5, 0.9} {
		config := fabric.InfiniBand(1, 1, 12)
		for host := range 6 {
			config.SlowHosts = append(config.SlowHosts, fabric.SlowHost{Host: host, Out: share, In: share})
		}
		f := fabric.New(config)
		f.Run.Header.Options.Sizes = []int64{4 * mib}
		for i := range 12 * 11 {
			f.Sweep(0, fabric.Pair{From: i % 12, To: (i%12 + 1 + i/12) % 12})
		}
		if m := Build(f.Run); len(m.Groups) != 1 {
			t.Errorf("half of the hosts at %g: %v", share, levelsOf(m, nil))
		}
	}
}

func TestAModelWithoutGroupsSaysWhy(t *testing.T) {
	for want, f := range map[string]*fabric.Fabric{
		"two groups of two hosts":                        mapped(fabric.InfiniBand(1, 1, 3), everyPair, everyPair),
		"Latency shows no levels, and no flows ran":      mapped(fabric.InfiniBand(1, 1, 8), everyPair, 0),
		"Latency shows no levels, and no uplink filled":  mapped(fabric.InfiniBand(1, 1, 8), everyPair, everyPair),
		"No latency was timed between hosts, and no upl": mapped(fabric.InfiniBand(1, 1, 8), 0, everyPair),
	} {
		if got := Build(f.Run).WhyUngrouped; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}
