package report

import (
	"fmt"
	"slices"

	"ape/internal/plain"
	"ape/model"
)

// mapHost is a host as the page shows it.
type mapHost struct {
	Name   string       `json:"name"`
	Status model.Status `json:"status"`
	Error  string       `json:"error,omitempty"`
	// Trouble is a few words on the problem that names the host, if one does.
	Trouble string `json:"trouble,omitempty"`
}

// Class is the host's class in the style sheet.
func (h mapHost) Class() string {
	if h.Status == model.StatusOK && h.Trouble != "" {
		return "troubled"
	}
	return string(h.Status)
}

// Title is what hovering over the host shows.
func (h mapHost) Title() string {
	if h.Class() == "troubled" {
		return h.Trouble
	}
	return h.Name + ": " + string(h.Status)
}

func mapHostsOf(m *model.Model) []mapHost {
	trouble := map[string]string{}
	for _, f := range slices.Backward(m.Findings) {
		if f.Severity != model.Problem {
			continue
		}
		for _, host := range f.Hosts {
			trouble[host] = gistOf(f)
		}
	}
	var hosts []mapHost
	for _, h := range hostsInGroupOrder(m) {
		hosts = append(hosts, mapHost{h.Name, h.Status, plain.Lines(h.Error), trouble[h.Name]})
	}
	return hosts
}

// levelsOf lists every level of groups, lowest first. One group resolves nothing, so it gives none.
func levelsOf(m *model.Model) [][]model.Group {
	if len(m.Groups) < 2 {
		return nil
	}
	return append([][]model.Group{m.Groups}, m.Levels...)
}

// groupName names a group by its level, from 0, and its place in model.json: G1, or L2.1 on the level above.
func groupName(level, i int) string {
	if level == 0 {
		return fmt.Sprintf("G%d", i+1)
	}
	return fmt.Sprintf("L%d.%d", level+1, i+1)
}

// hostsInGroupOrder puts the hosts of a group side by side on every level, and those of no group last.
func hostsInGroupOrder(m *model.Model) []model.Host {
	hosts := slices.Clone(m.Hosts)
	for _, groups := range levelsOf(m) {
		place := map[string]int{}
		for i, group := range groups {
			for _, name := range group.Hosts {
				place[name] = i - len(groups) // negative, so that the others come last
			}
		}
		slices.SortStableFunc(hosts, func(a, b model.Host) int { return place[a.Name] - place[b.Name] })
	}
	return hosts
}

// stretch is the rows of the heat map that a group covers, from First up to but not including End.
type stretch struct {
	Name  string `json:"name"`
	First int    `json:"first"`
	End   int    `json:"end"`
	group model.Group
}

// hostLayout is the order of the hosts in the heat map and in the diagram of the groups.
type hostLayout struct {
	Hosts []mapHost `json:"hosts"`
	// Levels holds, for each level of groups from the lowest, the stretches of Hosts that they cover.
	Levels [][]stretch `json:"levels"`
	index  hostIndex
}

func layoutOf(m *model.Model) hostLayout {
	l := hostLayout{Hosts: mapHostsOf(m), Levels: [][]stretch{}, index: hostIndex{}}
	for i, host := range l.Hosts {
		l.index[host.Name] = i
	}
	for level, groups := range levelsOf(m) {
		var stretches []stretch
		for i, group := range groups {
			s := stretch{Name: groupName(level, i), First: len(l.Hosts), group: group}
			for _, name := range group.Hosts {
				s.First, s.End = min(s.First, l.index[name]), max(s.End, l.index[name]+1)
			}
			if s.First < s.End {
				stretches = append(stretches, s)
			}
		}
		slices.SortFunc(stretches, func(a, b stretch) int { return a.First - b.First })
		l.Levels = append(l.Levels, stretches)
	}
	return l
}
