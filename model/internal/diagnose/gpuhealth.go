package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/words"
	"ape/model/internal/gpuhealth"
	"ape/profile"
)

const unhealthyKind = "unhealthy-gpu"

// healthOfGPUs has the GPUs of live hosts, shown or not, that have readings, in the order of hosts and then of indexes.
func (e *evidence) healthOfGPUs() []*gpuhealth.GPU {
	if len(e.GPUHealth) == 0 {
		return nil
	}
	models := map[endpoint.Endpoint]string{}
	for _, g := range e.GPUs {
		models[endpoint.OfGPU(g.Host, g.Index)] = g.Name
	}
	gpus := slices.DeleteFunc(gpuhealth.Judge(e.GPUHealth, models), func(g *gpuhealth.GPU) bool {
		_, live := e.liveHost(g.Host)
		return !live
	})
	slices.SortFunc(gpus, func(a, b *gpuhealth.GPU) int {
		return cmp.Or(e.Series.Number[a.Host]-e.Series.Number[b.Host], a.Index-b.Index)
	})
	return gpus
}

// aboutHealthOf is aboutGPU for one that the driver may not show.
func (e *evidence) aboutHealthOf(g *gpuhealth.GPU) Finding {
	if i := slices.IndexFunc(e.GPUs, func(other GPU) bool { return other.Index == g.Index && other.Host == g.Host }); i >= 0 {
		return aboutGPU(&e.GPUs[i])
	}
	return aboutGPU(&GPU{GPU: profile.GPU{Host: g.Host, Index: g.Index, BusID: g.BusID}})
}

// unhealthyGPUs has a finding for each sign. withGPUCausesJoined puts them together.
func unhealthyGPUs(e *evidence) (findings []Finding) {
	for _, g := range e.healthOfGPUs() {
		for _, sign := range g.Signs {
			if sign.Weight > gpuhealth.Clue {
				f := e.aboutHealthOf(g)
				f.detail = sign.Text
				findings = append(findings, f.saying(confirmedIf(sign.Weight == gpuhealth.Fault), "{part} {detail}", sign.Step))
			}
		}
	}
	return findings
}

// symptomAreas lists where in a GPU the cause of a finding may lie. It is empty for a finding that has no such cause.
func symptomAreas(f *Finding) []gpuhealth.Area {
	switch f.Kind {
	case "failed-device", "wrong-bytes", "failed-link", "missing-device", "failed-nccl", "sagging":
		return []gpuhealth.Area{gpuhealth.WholeGPU, gpuhealth.Clocks, gpuhealth.Memory, gpuhealth.NVLink, gpuhealth.PCIe}
	case "slow-device":
		if f.Unit == bytesPerSecond {
			return []gpuhealth.Area{gpuhealth.WholeGPU, gpuhealth.Clocks, gpuhealth.PCIe}
		}
		return []gpuhealth.Area{gpuhealth.WholeGPU, gpuhealth.Clocks, gpuhealth.Memory}
	case "slow-memory":
		return []gpuhealth.Area{gpuhealth.WholeGPU, gpuhealth.Clocks, gpuhealth.Memory}
	case "slow-peer-links":
		return []gpuhealth.Area{gpuhealth.WholeGPU, gpuhealth.Clocks, gpuhealth.NVLink, gpuhealth.PCIe}
	case "slow-gpu-network":
		return []gpuhealth.Area{gpuhealth.Clocks, gpuhealth.PCIe}
	case "narrow-pcie":
		return []gpuhealth.Area{gpuhealth.PCIe}
	}
	return nil
}

// concerns reports whether a finding is about a GPU: alone, as the end of a link within its host, or with all the GPUs of its host.
func (f *Finding) concerns(g *gpuhealth.GPU) bool {
	if len(f.Hosts) != 1 || f.Hosts[0] != g.Host {
		return false
	}
	if f.Part == Host {
		return f.Kind == "slow-peer-links" || f.Kind == "sagging" && f.Unit == flopPerSecond
	}
	device := g.Endpoint().Device
	return f.Device == device || f.PeerDevice == device
}

// withGPUCausesJoined lets what NVML shows explain why a GPU is slow or failed, so that one fault is one finding.
func (e *evidence) withGPUCausesJoined(findings []Finding) []Finding {
	gpus := e.healthOfGPUs()
	if len(gpus) == 0 {
		return findings
	}
	for _, g := range gpus {
		for _, sign := range g.Signs {
			findings = joinSign(findings, g, sign)
		}
		findings = withoutPeerEchoes(findings, g)
	}
	for i := range findings {
		f := &findings[i]
		if f.Part == Device && f.Certainty == Confirmed && len(f.causes) == 0 && strings.HasPrefix(f.Kind, "slow-") && symptomAreas(f) != nil &&
			slices.ContainsFunc(gpus, func(g *gpuhealth.GPU) bool { return f.concerns(g) && g.Unread == "" }) {
			f.claim += "; NVML shows no cause"
		}
	}
	return withSignsMerged(findings, gpus)
}

// joinSign makes a sign the cause of the first problem that it explains. A fault, or a low clock, also stands for the other symptoms.
func joinSign(findings []Finding, g *gpuhealth.GPU, sign gpuhealth.Sign) []Finding {
	explained := func(f Finding) bool { return f.concerns(g) && slices.Contains(symptomAreas(&f), sign.Area) }
	first := slices.IndexFunc(findings, func(f Finding) bool { return f.Certainty == Confirmed && explained(f) })
	if first >= 0 {
		f, cause := &findings[first], Finding{Part: Device, Hosts: []string{g.Host}, name: "it", claim: "{part} {detail}", detail: sign.Text}
		if f.Part != Device {
			cause.name = g.Endpoint().Device
		}
		// A mere note does not replace the hint of a failure.
		if len(f.causes) == 0 && (sign.Weight == gpuhealth.Fault || f.Unit != "") {
			f.step = sign.Step
		}
		if len(f.causes) < causesTold {
			f.causes = append(f.causes, cause)
		}
		f.isEcho = f.isEcho && sign.Weight != gpuhealth.Fault
	}
	standsForAll := sign.Weight == gpuhealth.Fault || first >= 0 && sign.Area == gpuhealth.Clocks
	kept := findings[:0]
	for i, f := range findings {
		told := first >= 0 && f.Kind == unhealthyKind && f.concerns(g) && f.detail == sign.Text
		// Wrong bytes and a finding that tells of another cause are never left out.
		repeats := standsForAll && i != first && explained(f) && len(f.causes) == 0 && f.Kind != "wrong-bytes"
		if !told && !repeats {
			kept = append(kept, f)
		}
	}
	return kept
}

// withoutPeerEchoes leaves out the slow copies to other GPUs that follow from a slow PCIe link.
func withoutPeerEchoes(findings []Finding, g *gpuhealth.GPU) []Finding {
	if g.SwitchLinks > 0 || !slices.ContainsFunc(findings, func(f Finding) bool {
		return f.Certainty == Confirmed && f.concerns(g) && (f.Kind == "narrow-pcie" || f.Kind == "slow-device" && f.Unit == bytesPerSecond)
	}) {
		return findings
	}
	return slices.DeleteFunc(findings, func(f Finding) bool { return f.Kind == "slow-peer-links" && f.concerns(g) && len(f.causes) == 0 })
}

// withSignsMerged makes one finding of the signs that explain nothing: for each GPU, for both ends of a bridge, or for all GPUs of a host.
func withSignsMerged(findings []Finding, gpus []*gpuhealth.GPU) []Finding {
	isSign := func(f Finding) bool { return f.Kind == unhealthyKind }
	var ofGPUs []Finding
	for _, same := range lists.GroupBy(lists.Filter(findings, isSign), func(f Finding) string { return f.shortName() }) {
		f := same[0]
		for _, other := range same[1:] {
			other.name = "it"
			f.causes = append(f.causes, other)
		}
		ofGPUs = append(ofGPUs, f)
	}
	findings = slices.DeleteFunc(findings, isSign)
	type trouble struct {
		host, step string
		certainty  Certainty
	}
	for _, same := range lists.GroupBy(ofGPUs, func(f Finding) trouble { return trouble{f.Hosts[0], f.step, f.Certainty} }) {
		onHost := lists.Filter(gpus, func(g *gpuhealth.GPU) bool { return g.Host == same[0].Hosts[0] && g.Shown() })
		findings = append(findings, mergedOverHost(same, onHost)...)
	}
	return findings
}

// mergedOverHost takes findings on GPUs of one host that call for the same step.
func mergedOverHost(same []Finding, onHost []*gpuhealth.GPU) []Finding {
	f := same[0]
	atBridge := lists.Filter(onHost, func(g *gpuhealth.GPU) bool {
		return g.SwitchLinks == 0 && slices.ContainsFunc(same, func(f Finding) bool {
			return f.concerns(g) && slices.ContainsFunc(g.Signs, func(s gpuhealth.Sign) bool { return s.Text == f.detail && s.Area == gpuhealth.NVLink })
		})
	})
	switch {
	case len(same) == 2 && len(atBridge) == 2 && mayBeJoined(atBridge[0], atBridge[1]):
		f.Part, f.PeerDevice, f.Direction, f.name = Link, same[1].Device, Both, ""
		f.claim = "{part} is at fault: " + f.Device + " {detail}"
		other := same[1]
		other.name = other.Device
		f.causes = slices.Concat(f.causes, []Finding{other}, other.causes)
	case len(same) > 2 && len(same) == len(onHost):
		f.claim = fmt.Sprintf("All %d GPUs of {part} are alike in this: %s {detail}", len(same), f.Device)
		f.Part, f.Device, f.name = Host, "", ""
	default:
		return same
	}
	return []Finding{f}
}

// mayBeJoined reports whether NVLinks lead from one GPU to the other, or neither has any left.
func mayBeJoined(a, b *gpuhealth.GPU) bool {
	none := func(g *gpuhealth.GPU) bool { return g.NVLinks != nil && *g.NVLinks == 0 }
	return none(a) && none(b) || slices.ContainsFunc(a.Peers, func(p profile.GPUPeer) bool { return p.Index == b.Index && p.NVLinks > 0 })
}

// unjudgedGPUs names those about which NVML hung. A host that lacks NVML only lacks this section.
func (e *evidence) unjudgedGPUs() []string {
	hung := lists.Filter(e.healthOfGPUs(), func(g *gpuhealth.GPU) bool { return g.Hung })
	if len(hung) == 0 {
		return nil
	}
	names := lists.Map(hung, func(g *gpuhealth.GPU) string { return g.Endpoint().String() })
	return []string{fmt.Sprintf("NVML hung or crashed, so the health of %s is unknown. See whether `nvidia-smi -q` answers there.", words.SomeOf(names))}
}
