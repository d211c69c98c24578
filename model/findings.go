package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/profile"
)

// addFindings reports each failed host, device and link once, in that order, after any corrupt data.
// A link that failed both ways is one finding.
func (m *Model) addFindings(failures []profile.Failure) {
	type subject struct {
		kind               Kind
		host, device, peer string
	}
	m.Findings = []Finding{}
	seen, place := map[subject]bool{}, map[subject]int{}
	for _, f := range failures {
		s := subject{kindOf(f), f.Host, f.Device, f.Peer}
		if seen[s] {
			continue
		}
		seen[s] = true
		if f.Device != "" {
			m.Findings = append(m.Findings, m.deviceFinding(f))
			m.warnOfDevice(f)
			continue
		}
		if i, reverse := place[subject{FailedLink, f.Peer, "", f.Host}]; reverse && s.kind == FailedLink {
			both := &m.Findings[i]
			both.Direction, both.Message = Both, sentence(fmt.Sprintf("The link between %s and %s failed", f.Peer, f.Host), f, nextStep(f.Cause))
		} else {
			place[s], m.Findings = len(m.Findings), append(m.Findings, findingOf(f))
		}
		if link, ok := m.Link(f.Host, f.Peer); ok {
			link.warn(fmt.Sprintf("the link failed during the run (%s)", f.Cause))
		}
	}
	order := []Kind{WrongBytes, FailedHost, FailedDevice, FailedLink}
	slices.SortStableFunc(m.Findings, func(a, b Finding) int {
		return slices.Index(order, a.Kind) - slices.Index(order, b.Kind)
	})
}

func kindOf(f profile.Failure) Kind {
	switch {
	case f.Cause == profile.CauseWrongBytes:
		return WrongBytes
	case f.Device != "":
		return FailedDevice
	case f.Peer != "":
		return FailedLink
	default:
		return FailedHost
	}
}

func findingOf(f profile.Failure) Finding {
	finding := Finding{Kind: kindOf(f), Severity: Problem, Hosts: []string{f.Host}}
	subject := f.Host
	if f.Peer != "" {
		subject = fmt.Sprintf("The link from %s to %s", f.Host, f.Peer)
		from, to := endpoint.Parse(f.Host), endpoint.Parse(f.Peer)
		finding.Direction, finding.Hosts = Out, []string{f.Host, f.Peer}
		if from.IsGPU() || to.IsGPU() {
			finding.Hosts, finding.Device, finding.PeerDevice = []string{from.Host, to.Host}, from.Device, to.Device
		}
		finding.Hosts = slices.Compact(finding.Hosts)
	}
	verb := "failed"
	if finding.Kind == WrongBytes {
		verb = "delivered wrong bytes"
	}
	finding.Message = sentence(subject+" "+verb, f, nextStep(f.Cause))
	return finding
}

// sentence joins what happened, the failure's evidence, and its hint or else the given step.
func sentence(event string, f profile.Failure, step string) string {
	evidence, hint := splitHint(f.Error)
	evidence = strings.TrimPrefix(strings.TrimPrefix(evidence, f.Host+": "), f.Host+"/"+f.Device+": ")
	return fmt.Sprintf("%s: %s. Next step: %s.", event, cmp.Or(evidence, "no reason was recorded"), cmp.Or(hint, step))
}

// splitHint parts an error from the hint that may end it, each as one line with no full stop.
func splitHint(text string) (evidence, hint string) {
	evidence, hint, _ = strings.Cut(text, "\nhint: ")
	hint = strings.ReplaceAll(hint, "\nhint: ", "; ")
	return oneLine(evidence), oneLine(hint)
}

func oneLine(text string) string {
	return strings.TrimSuffix(strings.Join(strings.Fields(text), " "), ".")
}

func nextStep(cause profile.Cause) string {
	switch cause {
	case profile.CauseLogin:
		return "check that ssh logs in to the host without a prompt"
	case profile.CauseLost:
		return "check that the host is still up, and look in its kernel log"
	case profile.CauseUnreachable:
		return "check the firewall, the routes and the MTU between the hosts"
	case profile.CauseMPI:
		return "check that the same MPI is installed on every host, or use --transport tcp"
	case profile.CauseStalled:
		return "check the load and the ports' error counters, then run again"
	case profile.CauseWrongBytes:
		return "keep jobs off it, and test the memory, network cards and cables"
	default:
		return "run again to see whether it lasts"
	}
}
