package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model/internal/soak"
	"ape/profile"
)

// sagging names what lost speed during a soak. A host has at most one finding for its network, one for its CPU, and one for each GPU.
func sagging(e *evidence) (findings []Finding) {
	s := e.soaked
	if s == nil {
		return nil
	}
	type subject struct {
		host int
		sort string
	}
	for _, tracks := range lists.GroupBy(s.fallen(false), func(t *track) subject { return subject{t.host, t.sort()} }) {
		findings = append(findings, e.ownSags(s, tracks)...)
	}
	for _, tracks := range lists.GroupBy(s.fallen(true), (*track).sort) {
		// Links that are all slow from the start are a matter of the topology, which the survey judges.
		if tracks = lists.Filter(tracks, func(t *track) bool { return !t.onNetwork() || t.sagged() }); len(tracks) > 0 {
			findings = append(findings, e.sharedSag(s, tracks))
		}
	}
	return findings
}

// fallen lists the tracks with a fall that is shared, or with one that is not.
func (s *soakEvidence) fallen(shared bool) []*track {
	return lists.Filter(s.tracks, func(t *track) bool { return t.fall != nil && !t.fall.explained && t.fall.shared == shared })
}

// sagged reports whether it lost speed, and was not just slow all along.
func (t *track) sagged() bool { return t.fall.kind != laggedAlways }

const sortNetwork, sortCPU, sortGPU = "network", "CPU", "GPU"

func (t *track) sort() string {
	switch t.Part.Device {
	case "":
		return sortNetwork
	case profile.DeviceCPU:
		return sortCPU
	}
	return sortGPU
}

var stepAfterSag = map[string]string{
	sortNetwork: "check its cable, its transceivers' temperature and its switch port's counters",
	sortCPU:     "check its cooling, its power supplies and its memory modules",
	sortGPU:     "check its cooling and its power, and look at `nvidia-smi -q` under load",
}

// ownSags takes tracks of one host and one sort. If all of several GPUs fell, that is one fault of the host.
func (e *evidence) ownSags(s *soakEvidence, tracks []*track) []Finding {
	first := tracks[0]
	step, parts := stepAfterSag[first.sort()], lists.GroupBy(tracks, func(t *track) *soak.Part { return t.Part })
	switch first.sort() {
	case sortNetwork:
		if sagged := lists.Filter(tracks, (*track).sagged); len(sagged) > 0 {
			tracks = sagged
		}
		f := e.about(Host, first.host)
		f.Direction = directionOf(tracks)
		f = s.describe(f, tracks, step)
		if f.isEcho && len(e.bandwidth.Pairs) == 0 {
			f.Certainty, f.step = Suspected, "measure with `--probes network` too, which tells a host from its uplink"
		}
		return []Finding{f}
	case sortCPU:
		return []Finding{s.describe(Finding{Part: Device, Hosts: []string{first.Part.Host}, Device: profile.DeviceCPU}, tracks, step)}
	}
	allFell := !slices.ContainsFunc(s.tracks, func(t *track) bool {
		return t.host == first.host && t.sort() == sortGPU && !slices.ContainsFunc(tracks, func(fallen *track) bool { return fallen.Part == t.Part })
	})
	if allFell && len(parts) > 1 {
		f := e.about(Host, first.host)
		f.name = "Each GPU of " + first.Part.Host
		return []Finding{s.describe(f, tracks, "check the host's fans and power supplies")}
	}
	return lists.Map(parts, func(own []*track) Finding {
		f := Finding{Part: Device, Hosts: []string{own[0].Part.Host}, Device: own[0].Part.Device}
		if g := s.gpuOf(own[0].Part); g != nil {
			f = aboutGPU(g)
		}
		return s.describe(f, own, step)
	})
}

func directionOf(tracks []*track) (d Direction) {
	for _, t := range tracks {
		d = d.and(map[profile.SoakLoad]Direction{profile.SoakSend: Out, profile.SoakReceive: In}[t.Load])
	}
	return d
}

// sharedSag takes tracks of one sort that cannot be blamed one by one.
func (e *evidence) sharedSag(s *soakEvidence, tracks []*track) Finding {
	hosts := slices.Compact(slices.Sorted(slices.Values(lists.Map(tracks, func(t *track) int { return t.host }))))
	f := e.about(Hosts, hosts...)
	if !tracks[0].onNetwork() {
		f.name = fmt.Sprintf("The %ss of %s", tracks[0].sort(), words.SomeOf(f.Hosts))
		return s.describe(f, tracks, "check the cooling and the power that these hosts share")
	}
	senders := lists.Filter(tracks, func(t *track) bool { return t.Load == profile.SoakSend })
	if len(hosts) != 2 || len(senders) == 0 {
		f.name = "The network of " + words.SomeOf(f.Hosts)
		return s.describe(f, tracks, "check the switches that these hosts share, and look for other traffic there")
	}
	if senders[0].host != hosts[0] {
		slices.Reverse(hosts)
	}
	f = e.aboutLink([2]int(hosts), Out)
	if len(senders) > 1 {
		f.Direction = Both
	}
	return s.describe(f, tracks, "check the cables of both hosts; a soak with a third one tells which it is")
}

// describe goes by the worst of the tracks, and prefers one that fell to one that was always slow.
func (s *soakEvidence) describe(f Finding, tracks []*track, step string) Finding {
	t := slices.MinFunc(tracks, func(a, b *track) int {
		return cmp.Or(cmp.Compare(a.fall.kind, b.fall.kind), cmp.Compare(a.fall.during/a.fall.expected(), b.fall.during/b.fall.expected()))
	})
	unit, does := bytesPerSecond, "carries"
	switch {
	case t.Load == profile.SoakMatmul:
		unit, does = flopPerSecond, multiplies+" at"
	case !t.onNetwork():
		does = "moves its memory at"
	case f.Part == Host:
		does = "{sends} at"
	}
	from, until := t.fall.from, t.fall.until
	for _, other := range tracks {
		if other.onNetwork() && other.fall.kind == t.fall.kind { // each direction sees it only when it has a turn
			from, until = min(from, other.fall.from), max(until, other.fall.until)
		}
	}
	when := "From " + s.moment(from) + " into the soak"
	if measured := t.measured(); until <= measured[len(measured)-1] {
		when += " until " + s.moment(until)
	}
	subject := " it "
	if len(lists.GroupBy(tracks, func(t *track) *soak.Part { return t.Part })) > 1 && f.Part != Link {
		subject = " the worst "
	}
	when += subject + does
	claim := "{part} sagged. " + when + " {measured}, {share} of its earlier {expected}"
	switch t.fall.kind {
	case fellBehind:
		claim += ", while similar ones keep " + unit.format(t.fall.similar)
	case laggedAlways:
		claim, f.isEcho = "{part} lagged under all loads together. "+when+" {measured}, {share} of the {expected} of similar ones", true
	}
	f.detail = t.readingsChange()
	return f.withFigures(t.fall.during, t.fall.expected(), unit).saying(Confirmed, claim+"{detail}", step)
}

func (f *fall) expected() float64 {
	if f.kind == laggedAlways {
		return f.similar
	}
	return f.earlier
}

func (s *soakEvidence) moment(interval int) string {
	return units.Moment(float64(interval) * s.IntervalSeconds())
}

// readingsChange says what the part's sensors showed before its fall and in the middle of it.
func (t *track) readingsChange() string {
	if t.Part.Readings == nil {
		return ""
	}
	before, during := t.Part.Readings[t.fall.from/2], t.Part.Readings[t.fall.low[len(t.fall.low)/2]]
	var said []string
	if !t.sagged() {
		before = profile.SoakReading{}
	}
	add := func(name string, before, during float64, unit string) {
		if before > 0 && during > 0 && math.Round(before) != math.Round(during) {
			said = append(said, fmt.Sprintf("its %s went from %.0f to %.0f %s", name, before, during, unit))
		} else if during > 0 {
			said = append(said, fmt.Sprintf("its %s was %.0f %s", name, during, unit))
		}
	}
	add("clock", before.ClockHz/1e6, during.ClockHz/1e6, "MHz")
	add("temperature", before.Celsius, during.Celsius, "°C")
	add("power", before.Watts, during.Watts, "W")
	if reasons := lists.Filter(during.Throttled, func(reason string) bool { return !slices.Contains(before.Throttled, reason) }); len(reasons) > 0 {
		said = append(said, "and it throttled ("+OneLine(strings.Join(reasons, ", "))+")")
	}
	if len(said) == 0 {
		return ""
	}
	return "; " + strings.Join(said, ", ")
}

// sags lists the falls for the model's timelines.
func (e *evidence) sags() (sags []soak.Sag) {
	s := e.soaked
	if s == nil {
		return nil
	}
	for _, t := range slices.Concat(s.fallen(false), s.fallen(true)) {
		if f := t.fall; t.sagged() {
			sags = append(sags, soak.Sag{
				Host: t.Part.Host, Device: t.Part.Device, Load: t.Load, From: f.from, Until: f.until, Before: f.earlier, During: f.during, Shared: f.shared,
			})
		}
	}
	return sags
}

// unjudgedSoak says what a soak leaves open.
func (e *evidence) unjudgedSoak() (missing []string) {
	s := e.soaked
	if s == nil {
		return nil
	}
	if s.Reached < s.Intervals {
		return []string{fmt.Sprintf("The soak ended after %s of %s. Hold it again with `ape run --resume`.", s.moment(s.Reached), s.moment(s.Intervals))}
	}
	noisy, unsettled := map[string]bool{}, map[string]bool{}
	for _, t := range s.tracks {
		if name := soakPartName(t.Part.Host, t.Part.Device); t.fall == nil && t.noisy {
			noisy[name] = true
		} else if t.fall == nil && s.isUnsettled(t) {
			unsettled[name] = true
		}
	}
	list := func(form string, names []string) {
		if len(names) > 0 {
			missing = append(missing, fmt.Sprintf(form, words.SomeOf(names)))
		}
	}
	list("Not under load for enough of the soak: %s. Soak again when they are idle and can reach each other.", e.unsoaked(s))
	list("Too unsteady in the soak to show a sag: %s. Soak again for longer, when nothing else runs.", slices.Sorted(maps.Keys(noisy)))
	list("Slow at times in the soak, but briefly or while disturbed: %s. Soak again for longer, when nothing else runs.", slices.Sorted(maps.Keys(unsettled)))
	return missing
}

func soakPartName(host, device string) string {
	if device == "" {
		return "the network of " + host
	}
	return endpoint.Of(host, device).String()
}

// unsoaked names the parts that have not failed, and lack a load in half of the soak or in all of its last quarter.
func (e *evidence) unsoaked(s *soakEvidence) (names []string) {
	settled := map[[2]string]bool{}
	for _, p := range s.Parts {
		const loadsPerPart = 2
		settled[[2]string{p.Host, p.Device}] = len(p.Series) >= loadsPerPart && !slices.ContainsFunc(p.Series, func(series *soak.Series) bool {
			measured := (&track{Series: series}).measured()
			return 2*len(measured) < s.Intervals || 4*(measured[len(measured)-1]+1) <= 3*s.Intervals
		})
	}
	for _, f := range e.Failures {
		settled[[2]string{f.Host, f.Device}] = true
	}
	check := func(h int, device string) {
		if host := e.Series.Names[h]; e.isJudged(h) && !settled[[2]string{host, device}] {
			names = append(names, soakPartName(host, device))
		}
	}
	for h := range e.Series.Hosts {
		if !e.sharesKernel(h) {
			check(h, profile.DeviceCPU)
		}
		if e.judged > 1 {
			check(h, "")
		}
	}
	for h, g := range e.liveGPUs() {
		if !settled[[2]string{g.Host, profile.DeviceDriver}] {
			check(h, g.Device())
		}
	}
	return names
}
