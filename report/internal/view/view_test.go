package view

import (
	"slices"
	"testing"

	"ape/model"
)

func TestWinsFrom(t *testing.T) {
	for want, crossovers := range map[string][]*model.Crossover{
		"not measured":       nil,
		"no size found":      {nil},
		"from N = 90 to 120": {{N: 120}, {N: 90}},
		"from N = 90 (extrapolated), on 1 of 2 GPUs": {nil, {N: 90, Basis: model.Extrapolated}},
	} {
		if got := winsFrom(crossovers); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestHostsComeInGroupOrder(t *testing.T) {
	m := &model.Model{
		Hosts:  []model.Host{{Name: "a"}, {Name: "down"}, {Name: "b"}, {Name: "c"}},
		Groups: []model.Group{{Hosts: []string{"a", "c"}}, {Hosts: []string{"b"}}},
	}
	if got := hostsInGroupOrder(m); !slices.Equal(got, []model.Host{{Name: "a"}, {Name: "c"}, {Name: "b"}, {Name: "down"}}) {
		t.Errorf("got %v", got)
	}
}
