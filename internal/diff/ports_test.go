package diff

import (
	"strings"
	"testing"

	"ape/internal/testing/railrun"
	"ape/profile"
)

func TestAPortIsBlamedAndNotItsHost(t *testing.T) {
	type shares = map[string]float64
	run := func(hosts string, c railrun.Config) *profile.Run {
		c.Hosts, c.Rails = strings.Split(hosts, ""), []string{"eth0", "eth1", "eth2"}
		return c.Run()
	}
	wholeRail := shares{}
	for _, host := range strings.Split("abcdef", "") {
		wholeRail[host+"/eth2"] = 0.5
	}
	for _, c := range []struct {
		hosts string
		railrun.Config
		want string
	}{
		{"abcdef", railrun.Config{Out: shares{"c/eth1": 0.95}}, ""},
		{"abcdef", railrun.Config{Out: shares{"c/eth1": 0.85}}, "slower [c] outeth1"},
		{"abcdef", railrun.Config{In: shares{"a/eth0": 0.5, "c/eth2": 0.7}}, "slower [a] ineth0; slower [c] ineth2"},
		{"abcdef", railrun.Config{Out: shares{"c/eth0": 0.5, "c/eth1": 0.5, "c/eth2": 0.5}}, "slower [c] out"},
		{"abcdef", railrun.Config{Out: wholeRail}, "slower [] eth2"},
		{"abcdef", railrun.Config{Dead: []string{"d/eth0"}}, "failed [d] eth0"},
		{"ab", railrun.Config{Out: shares{"b/eth1": 0.5}}, "slower [b a] outeth1"},
	} {
		healthy, changed := sideOf(run(c.hosts, railrun.Config{})), sideOf(run(c.hosts, c.Config))
		if d := Compare(healthy, changed); brief(d) != c.want {
			t.Errorf("got %q, want %q: %+v", brief(d), c.want, d)
		}
		if d := Compare(changed, healthy); d.Regressions() > 0 || c.Dead == nil && brief(d) != strings.ReplaceAll(c.want, "slower", "faster") {
			t.Errorf("after mending %q: %+v", c.want, d)
		}
	}

	d := Compare(sideOf(run("abcdef", railrun.Config{})), sideOf(run("abcdef", railrun.Config{Out: shares{"c/eth1": 0.5}})))
	if want := "The outbound bandwidth of c/eth1: 6.00 GB/s, was 12.0 GB/s (50% of the speed)."; d.Changes[0].Message != want {
		t.Errorf("got %q, want %q", d.Changes[0].Message, want)
	}

	healthy, disturbed := sideOf(run("abcdef", railrun.Config{})), run("abcdef", railrun.Config{Out: shares{"c/eth1": 0.5}})
	disturbed.Timings = healthy.Run.Timings
	for _, wrapped := range disturbed.RailRecords {
		if timing := wrapped.Records[0].(profile.Timing); timing.From == "c/eth1" {
			timing.Disturbed = profile.OtherTraffic
			wrapped.Records[0] = timing
		}
	}
	if d := Compare(healthy, sideOf(disturbed)); len(d.Changes) > 0 {
		t.Errorf("a disturbed port changed: %+v", d)
	}

	down := run("abcdef", railrun.Config{})
	down.Inventories[1].Interfaces[2].Up, down.Rails = false, nil
	if d := Compare(healthy, sideOf(down)); brief(d) != "failed [b] eth2" {
		t.Errorf("a port is down: %+v", d)
	}
}

func TestCardsAreComparedWhereBothRunsKnowThem(t *testing.T) {
	with := func(card profile.Card) Side {
		run := railrun.Config{Hosts: []string{"a", "b"}, Rails: []string{"eth0"}}.Run()
		run.Inventories[0].Interfaces[0].Card = card
		return sideOf(run)
	}
	now := with(profile.Card{Firmware: "2.1"})
	if d := Compare(with(profile.Card{}), now); len(d.Changes) > 0 {
		t.Errorf("against an older run: %+v", d)
	}
	if d := Compare(with(profile.Card{Firmware: "2.0"}), now); len(d.Changes) != 1 || d.Changes[0].Message != "On a, the firmware of eth0 is 2.1, was 2.0." {
		t.Errorf("got %+v", d)
	}
}
