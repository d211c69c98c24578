// Package diff says what changed from one run to another, and blames the smallest part that explains it.
package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

// hostsShown is how many hosts a sentence names.
const hostsShown = 6

// Side is one of the two runs.
type Side struct {
	Run   *profile.Run
	Model *model.Model
}

// Difference is all that changed.
type Difference struct {
	// Compared counts the figures that both runs have.
	Compared int `json:"compared"`
	// Changes has the regressions first.
	Changes []Change `json:"changes"`
	// Warnings say why the runs may not compare.
	Warnings []string `json:"warnings"`
}

// Change is one difference, in a sentence.
type Change struct {
	Kind       Kind     `json:"kind"`
	Regression bool     `json:"regression"`
	Hosts      []string `json:"hosts"`
	// Device and Direction are as in a finding.
	Device    string          `json:"device,omitempty"`
	Direction model.Direction `json:"direction,omitempty"`
	// Speed is the new speed over the old, where there is one.
	Speed   float64 `json:"speed,omitempty"`
	Message string  `json:"message"`
}

// Kind sorts changes.
type Kind string

// The kinds of Change.
const (
	Slower    Kind = "slower"
	Faster    Kind = "faster"
	Failed    Kind = "failed"
	Came      Kind = "came"
	Went      Kind = "went"
	Inventory Kind = "inventory"
)

// Regressions counts the changes for the worse.
func (d Difference) Regressions() int {
	return len(lists.Filter(d.Changes, func(c Change) bool { return c.Regression }))
}

type comparison struct {
	before, after Side
	// sharedKernel is set if hosts share cores in either run.
	sharedKernel bool
	Difference
}

// Compare returns what changed.
func Compare(before, after Side) Difference {
	c := &comparison{before.trusted(), after.trusted(), before.Model.SharedKernel || after.Model.SharedKernel, Difference{Changes: []Change{}, Warnings: []string{}}}
	c.warn()
	c.compareHosts()
	c.compareFailures()
	c.compareNetwork(c.comparePorts())
	c.compareDevices()
	c.comparePeers()
	c.compareAllreduces()
	c.compareNCCL()
	c.compareTraining()
	c.compareInventories()
	slices.SortStableFunc(c.Changes, func(a, b Change) int {
		return cmp.Compare(fmt.Sprint(b.Regression), fmt.Sprint(a.Regression))
	})
	return c.Difference
}

func (c *comparison) add(change Change, format string, args ...any) {
	change.Message, change.Regression = fmt.Sprintf(format, args...), change.Kind == Slower || change.Kind == Failed
	if change.Hosts == nil {
		change.Hosts = []string{}
	}
	c.Changes = append(c.Changes, change)
}

// addSpeed adds a figure that went from one value to another.
func (c *comparison) addSpeed(change Change, subject, before, after string) {
	change.Kind = Faster
	if change.Speed < 1 {
		change.Kind = Slower
	}
	c.add(change, "%s: %s, was %s (%.0f%% of the speed).", subject, after, before, 100*change.Speed)
}

func (c *comparison) warn() {
	differ := func(what, before, after string) {
		if before != after {
			c.Warnings = append(c.Warnings, fmt.Sprintf("The runs differ in %s: %s, then %s.", what, cmp.Or(before, "none recorded"), cmp.Or(after, "none recorded")))
		}
	}
	differ("transport", string(c.before.Model.Transport), string(c.after.Model.Transport))
	differ("library", c.before.Model.Library, c.after.Model.Library)
	if was, now := c.before.Model.NCCL, c.after.Model.NCCL; was.Library != "" && now.Library != "" {
		differ("NCCL", was.Library, now.Library)
		differ("NCCL's network", strings.Join(was.Networks, ", "), strings.Join(now.Networks, ", "))
	}
	a, b := c.before.Run.Header.Options, c.after.Run.Header.Options
	differ("--sizes", listed(a.Sizes), listed(b.Sizes))
	differ("--probes", listed(slices.Sorted(slices.Values(a.Probes))), listed(slices.Sorted(slices.Values(b.Probes))))
	differ("--interface", listed(a.Interfaces), listed(b.Interfaces))
	differ("MPI settings", settingsOf(c.before.Run), settingsOf(c.after.Run))
	if busy := lists.Map(slices.Concat(c.before.Run.Busy, c.after.Run.Busy), func(b profile.Busy) string { return b.Host }); len(busy) > 0 {
		slices.Sort(busy)
		c.Warnings = append(c.Warnings, fmt.Sprintf("Busy in one run or both, and so not compared: %s.", words.SomeNames(slices.Compact(busy), hostsShown)))
	}
	if !c.before.Model.Complete || !c.after.Model.Complete {
		c.Warnings = append(c.Warnings, "A run stopped early, so there is less to compare.")
	}
}

func listed[T comparable](items []T) string {
	if len(items) == 0 {
		return "the default"
	}
	return fmt.Sprint(items)
}

func settingsOf(run *profile.Run) string {
	var all []string
	for _, host := range run.Inventories {
		all = append(all, host.Settings...)
	}
	return listed(slices.Compact(slices.Sorted(slices.Values(all))))
}

// statusBusy is a host that answered, but of which nothing more is known.
const statusBusy model.Status = "busy"

func statuses(m *model.Model) map[string]model.Status {
	status := make(map[string]model.Status, len(m.Hosts))
	for _, h := range m.Hosts {
		status[h.Name] = h.Status
		if h.Busy != "" {
			status[h.Name] = statusBusy
		}
	}
	return status
}

func (c *comparison) compareHosts() {
	before, after := statuses(c.before.Model), statuses(c.after.Model)
	var came, back, failed, went []string
	for _, h := range c.after.Model.Hosts {
		switch was := before[h.Name]; {
		case was == "":
			came = append(came, h.Name)
		case was == model.StatusFailed && h.Status == model.StatusOK:
			back = append(back, h.Name)
		case (was == model.StatusOK || was == statusBusy) && h.Status == model.StatusFailed:
			failed = append(failed, h.Name)
		}
	}
	for _, h := range c.before.Model.Hosts {
		if after[h.Name] == "" {
			went = append(went, h.Name)
		}
	}
	say := func(kind Kind, hosts []string, label string) {
		if len(hosts) > 0 {
			c.add(Change{Kind: kind, Hosts: hosts}, "%s: %s.", label, words.SomeNames(hosts, hostsShown))
		}
	}
	say(Failed, failed, "Failed, and worked before")
	say(Came, came, "New in the list")
	say(Came, back, "Working again")
	say(Went, went, "No longer in the list")
}

// compareFailures reports the failed links, devices and collectives, and the lossy or slow cables, that are new.
func (c *comparison) compareFailures() {
	key := func(f model.Finding) string { return fmt.Sprintf("%s %q %s", f.Kind, f.Hosts, f.Device) }
	known, before := map[string]bool{}, statuses(c.before.Model)
	for _, f := range c.before.Model.Findings {
		known[key(f)] = true
	}
	for _, f := range c.after.Model.Findings {
		wasBusy := slices.ContainsFunc(f.Hosts, func(host string) bool { return before[host] == statusBusy })
		kinds := []model.Kind{model.FailedLink, model.FailedDevice, model.FailedCollective, model.WrongBytes, model.LossyPort, model.LossyPath, model.SlowPath, model.FailedPath}
		if !known[key(f)] && !wasBusy && !f.Unconfirmed && (slices.Contains(kinds, f.Kind) || f.Severity == model.Problem && c.before.wouldHaveFound(f)) {
			c.add(Change{Kind: Failed, Hosts: f.Hosts, Device: f.Device, Direction: f.Direction}, "%s", f.Message)
		}
	}
}

// wouldHaveFound reports whether the run had the probe behind a fault that only NCCL or NVML shows.
func (s Side) wouldHaveFound(f model.Finding) bool {
	switch f.Kind {
	case model.FailedNCCL, model.NCCLOverSockets:
		return slices.ContainsFunc(s.Run.NCCL, func(n profile.NCCL) bool {
			tookPart := func(host string) bool {
				return slices.ContainsFunc(n.Hosts, func(h profile.NCCLHost) bool { return h.Name == host })
			}
			return (len(n.Hosts) > 1 || len(s.Model.Hosts) == 1) && (len(f.Hosts) == 0 || slices.ContainsFunc(f.Hosts, tookPart))
		})
	case model.UnhealthyGPU:
		return slices.ContainsFunc(s.Model.GPUHealth, func(h model.GPUHealth) bool {
			return h.Unread == "" && h.Hidden == "" && slices.Contains(f.Hosts, endpoint.Parse(h.Endpoint).Host)
		})
	}
	return false
}
