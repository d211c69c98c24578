package diagnose

import (
	"cmp"
	"fmt"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/units"
	"ape/internal/words"
	"ape/profile"
)

// putIntoWords makes the Summary and the Message.
func (f *Finding) putIntoWords(row kind) {
	f.Summary = f.fill(row.summary, f.shortName())
	evidence := f.fill(f.claim, f.fullName())
	for _, cause := range f.causes {
		if told := "; " + cause.fill(cause.claim, cause.fullName()); !strings.Contains(evidence, told) { // it may be a finding by itself too
			evidence += told
		}
	}
	f.Message = evidence + ". Next step: " + f.step + "."
}

func (f *Finding) fill(pattern, part string) string {
	return strings.NewReplacer(
		"{part}", part, "{detail}", f.detail, "{rail}", f.rail, "{item}", f.Item, "{hosts}", map[bool]string{false: "hosts", true: "ports"}[f.rail != ""],
		"{sends}", map[Direction]string{Out: "sends", In: "receives", Both: "sends and receives"}[f.Direction],
		"{measured}", f.Unit.format(f.Measured), "{expected}", f.Unit.format(f.Expected),
		"{share}", ratio.format(f.Measured/f.Expected), "{factor}", fmt.Sprintf("%.1f", 1/(1-f.loss())),
	).Replace(pattern)
}

// fullName is the part as it begins a sentence.
func (f *Finding) fullName() string {
	if f.name == "" && (f.Part == Link || f.Device == profile.DeviceCPU || f.Device == profile.DeviceDriver) {
		return "The" + strings.TrimPrefix(f.shortName(), "the")
	}
	return cmp.Or(f.name, f.shortName())
}

func (f *Finding) shortName() string {
	switch {
	case f.Device == profile.DeviceCPU:
		return "the CPU of " + f.Hosts[0]
	case f.Device == profile.DeviceDriver:
		return "the GPU driver of " + f.Hosts[0]
	case f.Part == Cluster && f.rail == "":
		return f.name
	case f.Part == Device:
		return endpoint.Of(f.Hosts[0], f.Device).String()
	case f.Part != Link && f.rail != "":
		return words.SomeOf(f.Hosts) + " on rail " + f.rail
	case f.Part != Link:
		return words.SomeOf(f.Hosts)
	}
	from, to := endpoint.Of(f.Hosts[0], f.Device), endpoint.Of(f.Hosts[len(f.Hosts)-1], f.PeerDevice)
	if f.Direction == Both {
		return fmt.Sprintf("the link between %s and %s", from, to)
	}
	return fmt.Sprintf("the link from %s to %s", from, to)
}

func (u Unit) format(value float64) string {
	switch u {
	case bytesPerSecond:
		return units.Rate(value)
	case bitsPerSecond:
		return units.BitRate(value)
	case flopPerSecond:
		return units.FLOPS(value)
	case seconds:
		return units.Seconds(value)
	case ratio:
		return fmt.Sprintf("%.0f%%", 100*value)
	}
	return fmt.Sprintf("%.0f", value)
}

// SplitHint parts a failure's error from the hint that may end it, each as one line with no full stop.
func SplitHint(text string) (reason, hint string) {
	reason, hint, _ = strings.Cut(text, "\nhint: ")
	return OneLine(reason), OneLine(strings.ReplaceAll(hint, "\nhint: ", "; "))
}

// OneLine makes a host's text fit into a sentence.
func OneLine(text string) string {
	return strings.TrimSuffix(strings.Join(strings.Fields(text), " "), ".")
}
