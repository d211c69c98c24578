package model

import (
	"testing"

	"ape/internal/testing/fabric"
	"ape/profile"
)

func TestABusyHostsTrafficMayExplainASlowHost(t *testing.T) {
	run := streamsOf(map[string][]sampled{
		"ab": {{50, 0}, {50, 0}}, "ac": {{50, 0}, {50, 0}}, "ba": {{100, 0}}, "bc": {{100, 0}}, "ca": {{100, 0}}, "cb": {{100, 0}},
	})
	if v := Build(run).Verdict(); v.Outcome != Fail || len(v.BadHosts) != 1 {
		t.Errorf("on an idle cluster: %+v", v)
	}
	run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: "d"})
	run.Add(profile.Busy{Host: "d", Reason: "other traffic"})
	if v := Build(run).Verdict(); v.Outcome != Inconclusive || len(v.BadHosts) > 0 || !v.Findings[0].Unconfirmed {
		t.Errorf("beside a busy host: %+v", v)
	}
}

func TestAHostThatIsSlowWithinItsRackIsNamedBesideBusyHosts(t *testing.T) {
	config := fabric.Shaped(1, 47.8e6, 4, 4)
	config.SlowHosts = []fabric.SlowHost{{Host: 1, Out: 0.7}}
	f, _ := examined(config)
	f.Run.Header.Hosts = append(f.Run.Header.Hosts, profile.Host{Name: "other"})
	f.Run.Add(profile.Busy{Host: "other", Reason: "other traffic"})
	if v := Build(f.Run).Verdict(); len(v.BadHosts) != 1 || v.BadHosts[0] != f.Hosts[1] {
		t.Errorf("%+v", v)
	}
}
