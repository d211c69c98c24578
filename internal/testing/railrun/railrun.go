// Package railrun makes up the records of a run with rails, for the tests of what is derived from them.
package railrun

import (
	"cmp"
	"slices"

	"ape/internal/endpoint"
	"ape/profile"
)

// Rate is the bytes per second of a healthy port.
const Rate = 12e9

// peers is the number of hosts that each one sends to.
const peers = 4

// Config is a cluster. Its maps go by a port's endpoint, such as "n01/eth1".
type Config struct {
	Hosts, Rails []string
	// Out and In are the share of Rate that a slow port has left.
	Out, In map[string]float64
	// Dead ports pass no data.
	Dead []string
}

// Run has the hosts' own links, which are striped evenly over the rails, and then each rail's.
func (c Config) Run() *profile.Run {
	run := &profile.Run{End: &profile.End{}}
	for _, host := range c.Hosts {
		inventory := profile.Inventory{Host: host, BootID: host}
		for _, rail := range c.Rails {
			inventory.Interfaces = append(inventory.Interfaces, profile.Interface{Name: rail, Up: true})
		}
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: host})
		run.Add(inventory)
	}
	c.eachPair(func(from, to string) {
		slowest := Rate
		for _, rail := range c.Rails {
			slowest = min(slowest, c.rate(port(from, rail), port(to, rail)))
		}
		run.Timings = append(run.Timings, sweep(from, to, "", slowest*float64(len(c.Rails)))...)
	})
	for _, rail := range c.Rails {
		c.addRail(run, rail)
	}
	return run
}

func (c Config) addRail(run *profile.Run, name string) {
	rail := profile.Rail{Name: name}
	add := func(record profile.Record) { run.Add(profile.RailRecord{Rail: name, Records: profile.Records{record}}) }
	for _, host := range c.Hosts {
		rail.Ports = append(rail.Ports, profile.Port{Host: host, Device: name, BitsPerSecond: 100e9})
		if slices.Contains(c.Dead, port(host, name)) {
			add(profile.Failure{Host: port(host, name), Cause: profile.CauseUnreachable, Error: "no peer reached it"})
		}
	}
	run.Add(rail)
	c.eachPair(func(from, to string) {
		if from, to = port(from, name), port(to, name); !slices.Contains(c.Dead, from) && !slices.Contains(c.Dead, to) {
			for _, t := range sweep(from, to, name, c.rate(from, to)) {
				add(t)
			}
		}
	})
}

func port(host, rail string) string { return endpoint.Of(host, rail).String() }

func (c Config) eachPair(do func(from, to string)) {
	for i, from := range c.Hosts {
		for step := 1; step <= min(peers, len(c.Hosts)-1); step++ {
			do(from, c.Hosts[(i+step)%len(c.Hosts)])
		}
	}
}

func (c Config) rate(from, to string) float64 {
	return Rate * min(cmp.Or(c.Out[from], 1), cmp.Or(c.In[to], 1))
}

func sweep(from, to, carrier string, rate float64) (timings []profile.Timing) {
	const latency, largest = 2e-6, 1 << 20
	conditions := &profile.Conditions{Transport: profile.MPI, FromPort: carrier, ToPort: carrier}
	add := func(pattern profile.Pattern, bytes int64, seconds float64) {
		stats := profile.Stats{Count: 20, Median: seconds, Low: seconds, High: seconds}
		timings = append(timings, profile.Timing{Pattern: pattern, From: from, To: to, Bytes: bytes, Stats: stats, Conditions: conditions})
	}
	for _, bytes := range []int64{8, 4 << 10, 64 << 10, largest} {
		add(profile.Transit, bytes, latency+float64(bytes)/rate)
	}
	add(profile.Stream, largest, largest/rate)
	return timings
}
