package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/internal/testing/railrun"
	"ape/profile"
)

// checkOf times all pairs of some hosts of a fabric.
func checkOf(config fabric.Config, traced bool, names ...string) *profile.Run {
	f := fabric.New(config)
	for _, from := range names {
		for _, to := range names {
			pair := fabric.Pair{From: slices.Index(f.Hosts, from), To: slices.Index(f.Hosts, to)}
			for i := 0; i < 3 && from != to; i++ {
				f.Latency(pair)
				f.Stream(pair)
			}
			if traced && from != to {
				f.Flows(0, fabric.Flow{Pair: pair, Pattern: profile.Trace, Trace: true})
			}
		}
	}
	f.Run.End = &profile.End{}
	return without(f.Run, lists.Filter(f.Hosts, func(name string) bool { return !slices.Contains(names, name) })...)
}

func TestAHostAloneInItsRackIsNotDrainedForItsUplink(t *testing.T) {
	const link = 12e6
	for seed := range uint64(5) {
		config := fabric.Shaped(seed, link, 4, 4)
		config.Uplink = link / 2
		sound, _ := examined(config)
		racks := sound.Leaves()
		lone, mate := racks[1][0], racks[1][1]
		few := []string{racks[0][0], racks[0][1], racks[0][2], lone}
		slowed := func(share float64, names ...string) fabric.Config {
			c := config
			c.SlowHosts = lists.Map(names, func(name string) fabric.SlowHost {
				return fabric.SlowHost{Host: slices.Index(sound.Hosts, name), Out: share, In: share}
			})
			return c
		}
		either, drained := "fail problem slow-host-or-uplink "+lone+" both []", "fail problem slow-host "+lone+" both ["+lone+"]"
		wantHeld(t, "as in the baseline", sound.Run, checkOf(config, false, few...), "inconclusive []", "a peer in its own rack")
		wantHeld(t, "slower than that", sound.Run, checkOf(slowed(0.25, lone), false, few...), either, "that group's uplink")
		wantHeld(t, "slow beside a peer of its rack", sound.Run, checkOf(slowed(0.25, lone), false, append(few, mate)...), drained, "")
		wantHeld(t, "nothing tells its place", nil, checkOf(config, false, few...), drained, "")
		wantHeld(t, "one of two as slow as their uplink", sound.Run, checkOf(slowed(0.5, lone), false, append(few, mate)...),
			"fail problem link-below-baseline "+lone+","+mate+" both []", "third host")
		if v := Check(checkOf(config, false, few...), Criteria{Baseline: sound.Run, MinBytesPerSecond: 0.8 * link}); v.Outcome != Fail || len(v.BadHosts) > 0 {
			t.Errorf("a limit: %s drains %v", v.Outcome, v.BadHosts)
		}
		config.Routers = fabric.AddressPerPort
		routed := checkOf(config, true, few...)
		wantHeld(t, "routers tell its place", nil, routed, either, "")
		if got := againstContract(t, routed, "bandwidth: 10MB/s", ""); got != "fail bandwidth "+lone {
			t.Errorf("a contract: %s", got)
		}
	}
}

func TestLatencyShowsAHostToBeAloneInItsRack(t *testing.T) {
	config := fabric.InfiniBand(1, 3, 4)
	config.Spines = 1
	f := fabric.New(config)
	racks := f.Leaves()
	lone := racks[2][0]
	config.SlowHosts = []fabric.SlowHost{{Host: slices.Index(f.Hosts, lone), Out: 0.5, In: 0.5}}
	others := slices.Concat(racks[0], racks[1])
	wantHeld(t, "alone", nil, checkOf(config, false, append(others, lone)...), "fail problem slow-host-or-uplink "+lone+" both []", "")
	wantHeld(t, "with its rack", nil, checkOf(config, false, f.Hosts...), "fail problem slow-host "+lone+" both ["+lone+"]", "")
}

// overRails has the hosts' own streams take only some rails.
func overRails(c railrun.Config, used ...string) *profile.Run {
	run, ports := c.Run(), strings.Join(used, ",")
	for i := range run.Timings {
		timing, factor := &run.Timings[i], float64(len(c.Rails))/float64(len(used))
		timing.Conditions = &profile.Conditions{Transport: profile.MPI, FromPort: ports, ToPort: ports}
		if timing.Pattern == profile.Stream {
			timing.Median, timing.Low, timing.High = factor*timing.Median, factor*timing.Low, factor*timing.High
		}
	}
	return run
}

func TestADeadPortDoesNotFailEveryHostsBandwidth(t *testing.T) {
	c := railrun.Config{Hosts: []string{"a", "b", "c", "d"}, Rails: []string{"eth0", "eth1", "eth2"}}
	sound, unused := overRails(c, c.Rails...), overRails(c, "eth0", "eth2")
	c.Dead = []string{"c/eth1"}
	dead := overRails(c, "eth0", "eth2")
	wantHeld(t, "a dead port", sound, dead, "fail problem failed-port c eth1 both [c]", "not held to the baseline: MPI did not use eth1")
	wantHeld(t, "its repair", dead, sound, "pass []", "nothing to compare with the hosts' bandwidth")
	wantHeld(t, "a sound rail left unused", sound, unused, "fail problem link-below-baseline a,b,c,d []", "")
	c.Hosts, c.Dead = c.Hosts[:2], nil
	pair := overRails(c, "eth0", "eth2")
	pair.RailRecords = lists.Filter(pair.RailRecords, func(r profile.RailRecord) bool { return r.Rail != "eth1" })
	wantHeld(t, "one of two ports", sound, pair, "inconclusive []", "MPI did not use eth1")
	if got := againstContract(t, dead, "bandwidth: 30GB/s", ""); got != "inconclusive bandwidth a,b,c,d; drain c" {
		t.Errorf("a contract: %s", got)
	}
	if v := Check(dead, Criteria{MinBytesPerSecond: 30e9}); fmt.Sprint(v.BadHosts) != "[c]" || !strings.Contains(fmt.Sprint(v.Missing), "not held to its limit") {
		t.Errorf("a limit: drains %v, with %v", v.BadHosts, v.Missing)
	}
}

func TestTheBaselineNamesTheRailsThatItJudged(t *testing.T) {
	c := railrun.Config{Hosts: []string{"a", "b", "c", "d"}, Rails: []string{"eth0", "eth1", "eth2"}}
	baseline := c.Run()
	baseline.Rails = baseline.Rails[:2]
	wantHeld(t, "a new rail", baseline, c.Run(), "pass []", "the bandwidth of each port on rails eth0 and eth1")
}

func TestAVirtualPortThatWentDownIsNamed(t *testing.T) {
	c := railrun.Config{Hosts: []string{"a", "b", "c", "d"}, Rails: []string{"eth0", "eth1"}}
	run := &profile.Run{End: &profile.End{}, Inventories: c.Run().Inventories[:1]}
	run.Inventories[0].Interfaces = append(run.Inventories[0].Interfaces, profile.Interface{Name: "docker0"})
	wantHeld(t, "an idle bridge", c.Run(), run, "inconclusive []", "")
	run.Inventories[0].Interfaces[1].Up = false
	wantHeld(t, "a data port", c.Run(), run, "fail problem host-below-baseline a eth1 [a]", "a has its port eth1 down")
}

func TestADisturbedBaselineAsksForANewOne(t *testing.T) {
	config := fabric.Shaped(1, 12e6, 4)
	sound, _ := examined(config)
	disturbed, _ := examined(config)
	for i := range disturbed.Run.Timings {
		disturbed.Run.Timings[i].Disturbed = "cpu"
	}
	wantHeld(t, "the baseline", disturbed.Run, sound.Run, "inconclusive []", "Take a new baseline")
	if _, v := heldTo(sound.Run, disturbed.Run); strings.Contains(fmt.Sprint(v.Missing), "new baseline") {
		t.Errorf("this run was disturbed: %v", v.Missing)
	}
}

func TestAnUnsweptLinkPointsToApeRun(t *testing.T) {
	_, err := modelOf(transit("a", "b", 8, 2e-6)).Predict("a", "b", mib)
	if !strings.Contains(fmt.Sprint(err), "hint: sweep the link with `ape run`") {
		t.Error(err)
	}
}
