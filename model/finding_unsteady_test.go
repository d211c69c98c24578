package model

import (
	"slices"
	"testing"

	"ape/profile"
)

// sampled is a stream in MB/s, whose fastest and slowest samples differ by a share.
type sampled struct{ rate, spread float64 }

// streamsOf has hosts a, b and c, with the streams of each link, such as "ab", made alone.
func streamsOf(links map[string][]sampled) *profile.Run {
	run := &profile.Run{Header: profile.Header{Hosts: []profile.Host{{Name: "a"}, {Name: "b"}, {Name: "c"}}}, End: &profile.End{}}
	for _, link := range []string{"ab", "ac", "ba", "bc", "ca", "cb"} {
		for _, s := range links[link] {
			t := streamed(link[:1], link[1:], s.rate*1e6)
			t.Low, t.High = t.Median, t.Median/(1-s.spread)
			run.Add(t)
		}
	}
	return run
}

// withSweeps adds the transit times without which no run passes.
func withSweeps(run *profile.Run) *profile.Run {
	for _, t := range slices.Clone(run.Timings) {
		run.Add(transit(t.From, t.To, 8, 2e-6))
		run.Add(transit(t.From, t.To, t.Bytes, t.Median))
	}
	return run
}

func TestUnsteadyStreamsNeitherPassNorConvict(t *testing.T) {
	for name, c := range map[string]struct {
		links map[string][]sampled
		want  Outcome
	}{
		"healthy, and bound by a busy CPU": {map[string][]sampled{
			"ab": {{488, .30}, {392, .19}}, "ac": {{701, .19}, {537, .47}}, "ba": {{618, .37}, {316, .44}},
			"bc": {{348, .48}, {369, .38}}, "ca": {{580, .26}}, "cb": {{449, .12}, {366, .40}},
		}, Inconclusive},
		"healthy, with one link that is unlucky twice": {map[string][]sampled{
			"ab": {{668, .07}}, "ac": {{659, .25}}, "ba": {{441, .07}, {418, .04}},
			"bc": {{558, .16}, {499, .10}}, "ca": {{525, .02}, {436, .19}}, "cb": {{423, .05}},
		}, Inconclusive},
		"a host far below the noise": {map[string][]sampled{
			"ab": {{50, .01}, {50, .01}}, "ac": {{50, .01}, {50, .01}}, "ba": {{618, .3}}, "bc": {{500, .3}}, "ca": {{580, .2}}, "cb": {{449, .3}},
		}, Fail},
		"15% below a line rate, with stray samples": {map[string][]sampled{
			"ab": {{85, .1}, {85, .01}}, "ac": {{85, .1}, {85, .1}}, "ba": {{100, .2}}, "bc": {{100, .1}}, "ca": {{100, .1}}, "cb": {{100, .1}},
		}, Fail},
		"a flapping host on InfiniBand": {map[string][]sampled{
			"ab": {{9000, .6}, {15000, .5}}, "ac": {{12000, .6}, {14000, .4}}, "ba": {{15000, .5}, {8000, .7}},
			"ca": {{13000, .5}, {11000, .5}}, "bc": {{24000, .01}}, "cb": {{24100, .01}},
		}, Inconclusive},
	} {
		if v := Build(withSweeps(streamsOf(c.links))).Verdict(); v.Outcome != c.want || c.want == Fail && !slices.Equal(v.BadHosts, []string{"a"}) {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func TestSlowHostWithAPeerThatIsALittleLow(t *testing.T) {
	run := streamsOf(map[string][]sampled{
		"ab": {{95, 0}, {95, 0}}, "ac": {{95, 0}, {95, 0}}, "ba": {{100, 0}}, "bc": {{100, 0}}, "ca": {{100, 0}}, "cb": {{98, 0}},
	})
	if findings := Build(run).Findings; gist(findings) != "problem slow-host a out" {
		t.Errorf("%+v", findings)
	}
}
