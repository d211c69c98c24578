package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ape/internal/hostlist"
	"ape/internal/lists"
	"ape/profile"
)

// This file checks a model that was read for what the predictions take for granted in one that was built.

func (m *Model) check() error {
	if m.Format < 1 || m.Hosts == nil || m.Findings == nil || m.Estimates.Hosts == nil {
		return errors.New("it lacks format, hosts, findings or estimates")
	}
	return cmp.Or(
		m.checkHostList(),
		checkEach("findings", m.Findings, Finding.check),
		checkLevels(m.Groups, m.Levels),
		checkEach("links", m.Links, Link.check),
		checkEach("pageable_links", m.PageableLinks, Link.check),
		m.Estimates.check(),
		checkEach("rails", m.Rails, Rail.check),
		checkEach("compute", m.Compute, func(c Compute) error { return cmp.Or(c.Matmul.check(), c.Copied.check()) }),
		checkEach("collectives", m.Collectives, func(c Collective) error { return checkPoints(c.Points) }),
		checkEach("allreduce.sizes", m.Allreduce.Sizes, AllreduceSize.check),
		require(rising(m.Allreduce.Sizes, func(s AllreduceSize) int64 { return s.Bytes }), "allreduce.sizes must rise"),
		checkEach("nccl.collectives", m.NCCL.Collectives, NCCLCollective.check),
		checkEach("nccl.links", m.NCCL.Links, NCCLLink.check),
	)
}

func require(holds bool, rule string) error {
	if holds {
		return nil
	}
	return errors.New(rule)
}

func checkEach[T any](key string, items []T, check func(T) error) error {
	for i, item := range items {
		if err := check(item); err != nil {
			return fmt.Errorf("%s[%d]: %w", key, i, err)
		}
	}
	return nil
}

func rising[T any](items []T, size func(T) int64) bool {
	for i := 1; i < len(items); i++ {
		if size(items[i]) <= size(items[i-1]) {
			return false
		}
	}
	return true
}

func (m *Model) checkHostList() error {
	seen := map[string]bool{}
	return checkEach("hosts", m.Hosts, func(h Host) error {
		isNew := h.Name != "" && !seen[h.Name]
		seen[h.Name] = true
		return cmp.Or(
			require(isNew, "each host needs a name of its own"),
			require(h.Slots >= 0 && h.Slots <= hostlist.MaxSlots, "the slots are out of range"),
			require(slices.Contains([]Status{StatusOK, StatusFailed, StatusUnmeasured}, h.Status), "the status must be ok, failed or unmeasured"),
		)
	})
}

func (f Finding) check() error {
	return cmp.Or(
		require(f.Kind != "" && (f.Severity == Problem || f.Severity == Note), "it needs a kind, and the severity problem or note"),
		require(len(f.Hosts) > 0 || f.Direction == "" || f.Kind != FailedLink && f.Kind != WrongBytes, "it names no host"),
	)
}

func checkLevels(lowest []Group, above [][]Group) error {
	return cmp.Or(checkEach("groups", lowest, Group.check), checkEach("levels", above, func(groups []Group) error { return checkEach("group", groups, Group.check) }))
}

func (g Group) check() error {
	return require(g.UplinkBytesPerSecond == nil || *g.UplinkBytesPerSecond > 0, "an uplink's capacity must be above zero")
}

func (l Link) check() error {
	return cmp.Or(require(min(l.StreamBytesPerSecond, l.LoadBytesPerSecond) >= 0, "a bandwidth is negative"), l.Curve.check())
}

func (c Curve) check() error {
	for i, s := range c.Segments {
		if s.MinBytes < 0 || s.MaxBytes < s.MinBytes || i > 0 && s.MinBytes < c.Segments[i-1].MaxBytes {
			return errors.New("the segments' sizes must rise")
		}
		if !(s.seconds(s.MinBytes) > 0 && s.seconds(s.MaxBytes) > 0 && s.Spread >= 0) {
			return errors.New("a segment's times must be above zero")
		}
	}
	return require(c.Tail == nil || c.Tail.Slope > 0, "the tail's slope must be above zero")
}

func (r Rail) check() error {
	return cmp.Or(checkLevels(r.Groups, r.Levels), checkEach("links", r.Links, Link.check), r.Estimates.check())
}

func (e *Estimates) check() error {
	isLike := func(index int) error { return require(index >= -1 && index < len(e.Likes), "it is no index in likes") }
	for name, h := range e.Hosts {
		if err := cmp.Or(require(h.Self < len(e.Likes), "self is no index in likes"), h.check(), e.checkGroups(h.Groups)); err != nil {
			return fmt.Errorf("estimates.hosts[%.80q]: %w", name, err)
		}
	}
	return cmp.Or(
		checkEach("estimates.uplinks", slices.Concat(e.Uplinks...), Limits.check),
		checkEach("estimates.likes", e.Likes, func(l Like) error { return cmp.Or(l.check(), l.Path.check()) }),
		checkEach("estimates.by_distance", e.ByDistance, isLike),
		checkEach("estimates.by_groups", e.ByGroups, func(row []int) error {
			return cmp.Or(require(len(row) == len(e.ByGroups), "the table must be square"), checkEach("column", row, isLike))
		}),
	)
}

func (e *Estimates) checkGroups(groups []int) error {
	if len(groups) == 0 {
		return nil
	}
	fits := len(groups) == len(e.Uplinks) && len(groups) < len(e.ByDistance) && (len(e.ByGroups) == 0 || groups[0] < len(e.ByGroups))
	for level, group := range groups {
		fits = fits && group >= 0 && group < len(e.Uplinks[level])
	}
	return require(fits, "its groups do not fit uplinks, by_distance and by_groups")
}

func (l Limits) check() error { return cmp.Or(l.Out.check(), l.In.check()) }

func (l Limit) check() error {
	const fastest = 1e30 // far above any link, and sums of it stay finite
	return require(l == Limit{} || min(l.BytesPerSecond, l.Low, l.High) > 0 && l.BytesPerSecond < fastest, "a limit's bandwidths are out of range")
}

func (c MatmulCurve) check() error {
	return cmp.Or(
		require(len(c.Spans) == max(0, len(c.Points)-1), "a span must join each two points"),
		require(rising(c.Points, func(p MatmulPoint) int64 { return int64(p.N) }), "the points' orders must rise"),
		checkEach("points", c.Points, func(p MatmulPoint) error {
			return require(p.N > 0 && p.Seconds > 0, "n and seconds must be above zero")
		}),
	)
}

func checkPoints(points []CollectivePoint) error {
	return cmp.Or(
		require(len(points) > 0 && rising(points, func(p CollectivePoint) int64 { return p.Bytes }), "it needs points, whose sizes rise"),
		checkEach("points", points, func(p CollectivePoint) error {
			return require(p.Bytes >= 0 && p.Seconds > 0, "its size or its time is too small")
		}),
	)
}

func (s AllreduceSize) check() error {
	return cmp.Or(
		require(slices.Contains([]Algorithm{RecursiveDoubling, HalvingDoubling, Ring, Tree}, s.Algorithm), "the algorithm is unknown"),
		require(s.Bytes > 0 && min(s.OneWay, s.TwoWay, s.Shared) > 0 && s.Spread >= 0, "its size and its factors must be above zero"),
	)
}

func (c NCCLCollective) check() error {
	return cmp.Or(
		require(len(c.Hosts) > 0 && len(lists.GroupBy(c.Hosts, func(h profile.Host) string { return h.Name })) == len(c.Hosts), "it needs hosts, and each only once"),
		checkEach("hosts", c.Hosts, func(h profile.Host) error {
			return require(h.Slots > 0 && h.Slots <= hostlist.MaxSlots, "the slots are out of range")
		}),
		checkPoints(c.Points),
	)
}
