package contract

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"ape/internal/hostlist"
	"ape/internal/lists"
	"ape/internal/textfile"
	"ape/profile"
)

const (
	maxWiringBytes = 4 << 20
	// maxWiredNames has room for the most hosts, each on the switches of 16 rails, and for the switches above those.
	maxWiredNames = 32 * hostlist.MaxHosts
	wiringHint    = "write `SwitchName=s1 Nodes=n[01-16]`, `SwitchName=top Switches=s[1-4]` or `BlockName=b1 Nodes=n[01-16]`"
)

// Wiring is a Slurm topology.conf. A block counts as a switch.
type Wiring struct {
	switches map[string]*wiredSwitch
	// leavesOf has the switches of each node, by its name in lower case.
	leavesOf map[string][]string
	named    int
}

type wiredSwitch struct {
	line            int
	children, above []string
}

// LeavesOf returns the switches of a host that goes by any of the names, with or without its domain.
// A host with several rails may be on several.
func (w *Wiring) LeavesOf(names ...string) []string {
	for _, name := range lists.Map(names, strings.ToLower) {
		if leaves := w.leavesOf[name]; leaves != nil {
			return leaves
		}
		if leaves := w.leavesOf[withoutDomain(name)]; leaves != nil {
			return leaves
		}
	}
	return nil
}

func withoutDomain(name string) string {
	if _, err := netip.ParseAddr(name); err != nil {
		name, _, _ = strings.Cut(name, ".")
	}
	return name
}

// Above returns the switches that are one level above some others, sorted.
func (w *Wiring) Above(switches []string) (above []string) {
	for _, name := range switches {
		above = append(above, w.switches[name].above...)
	}
	slices.Sort(above)
	return slices.Compact(above)
}

func loadWiring(path string) (*Wiring, error) {
	content, err := textfile.Load(path, maxWiringBytes)
	if err != nil {
		return nil, &profile.InputError{File: path, Err: err, Hint: "name a Slurm topology.conf; a relative path starts at the contract's folder"}
	}
	refuse := func(line int, err error) (*Wiring, error) {
		hint := wiringHint
		if input, ok := errors.AsType[*profile.InputError](err); ok {
			err, hint = input.Err, input.Hint
		}
		return nil, &profile.InputError{File: path, Line: line, Err: err, Hint: hint}
	}
	w := &Wiring{switches: map[string]*wiredSwitch{}, leavesOf: map[string][]string{}}
	var order []string
	for _, l := range logicalLines(content) {
		name, err := w.addLine(l)
		if err != nil {
			return refuse(l.number, err)
		} else if name != "" {
			order = append(order, name)
		}
	}
	for _, name := range order {
		for _, child := range w.switches[name].children {
			if w.switches[child] == nil {
				return refuse(w.switches[name].line, fmt.Errorf("no line describes the switch %.60q", child))
			}
			w.switches[child].above = append(w.switches[child].above, name)
		}
	}
	if len(w.leavesOf) == 0 {
		return refuse(0, errors.New("the file puts no node on a switch"))
	}
	return w, nil
}

// logicalLine has no comment, and takes in the lines that continue it. number is that of the first.
type logicalLine struct {
	number int
	text   string
}

func logicalLines(content string) (lines []logicalLine) {
	var joined strings.Builder
	first := 1
	for i, line := range strings.Split(content+"\n", "\n") {
		line, _, _ = strings.Cut(line, "#")
		line, continued := strings.CutSuffix(strings.TrimRight(line, " \t"), `\`)
		joined.WriteString(line)
		if !continued {
			if whole := strings.TrimSpace(joined.String()); whole != "" {
				lines = append(lines, logicalLine{first, whole})
			}
			joined.Reset()
			first = i + 2
		}
	}
	return lines
}

var (
	settingPattern = regexp.MustCompile(`^(\w+)\s*=\s*(?:"([^"]*)"|(\S+))\s*`)
	// brokenList is a list that goes on after spaces, as on an indented line.
	brokenList = regexp.MustCompile(`,\s+`)
)

// addLine returns the name of the switch that a line describes, if it describes one.
func (w *Wiring) addLine(l logicalLine) (name string, err error) {
	var nodes, children []string
	for rest := brokenList.ReplaceAllString(l.text, ","); rest != "" && err == nil; {
		setting := settingPattern.FindStringSubmatch(rest)
		if setting == nil {
			return "", notASetting(rest)
		}
		rest = rest[len(setting[0]):]
		switch key, value := strings.ToLower(setting[1]), setting[2]+setting[3]; {
		case (key == "switchname" || key == "blockname") && name == "":
			name = value
		case key == "nodes" && nodes == nil:
			nodes, err = w.expand(value)
		case key == "switches" && children == nil:
			children, err = w.expand(value)
		case !slices.Contains([]string{"linkspeed", "blocksizes", "blocklevels"}, key):
			err = fmt.Errorf("the key %.60q is unknown, or given twice", setting[1])
		}
	}
	switch {
	case err != nil, name == "" && nodes == nil && children == nil:
		return "", err
	case name == "":
		return "", errors.New("the line has no SwitchName or BlockName")
	case w.switches[name] != nil:
		return "", fmt.Errorf("%.60q is described on line %d already", name, w.switches[name].line)
	case nodes != nil && children != nil:
		return "", errors.New("a switch has Nodes or Switches, not both")
	}
	w.switches[name] = &wiredSwitch{line: l.number, children: children}
	for _, node := range lists.Map(nodes, strings.ToLower) {
		w.leavesOf[node] = append(w.leavesOf[node], name)
	}
	return name, nil
}

func notASetting(text string) error {
	if strings.HasPrefix(strings.ToLower(text), "include") {
		return &profile.InputError{Err: errors.New("an Include is not followed"), Hint: "put that file's lines in its place, or name that file in the contract"}
	}
	return fmt.Errorf("%.60q is not of the form Key=value", text)
}

func (w *Wiring) expand(list string) ([]string, error) {
	hosts, err := hostlist.Load(hostlist.Sources{Args: []string{list}})
	if w.named += len(hosts); w.named > maxWiredNames {
		return nil, fmt.Errorf("the file names more than the limit of %d nodes and switches", maxWiredNames)
	}
	return lists.Map(hosts, func(h profile.Host) string { return h.Name }), err
}
