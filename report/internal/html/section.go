package html

import (
	"fmt"
	"slices"

	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// section is what every section of measurements has.
type section struct {
	// Absent says why there is nothing to show, and is empty if there is something.
	Absent  string        `json:"-"`
	Notices []view.Remark `json:"-"`
}

// sectionOf starts a section that has count of a thing to show.
func sectionOf(run *profile.Run, m *model.Model, which profile.Section, thing string, count int) section {
	s := section{Notices: noticesOf(run, which)}
	if count == 0 {
		s.Absent = whyEmpty(run, m, which, thing)
	}
	return s
}

// isUnwanted reports whether a section has nothing to say, and nobody asked for it by name. Not naming any probes
// is not enough, since a stored run may be from before this one existed.
func (s section) isUnwanted(run *profile.Run, which profile.Section) bool {
	options := run.Header.Options
	return s.Absent != "" && len(s.Notices) == 0 && !slices.Contains(options.Probes, which) && (which != profile.SectionSoak || !options.Wants(which))
}

// whyEmpty says why a section has no timing of a thing. The section's notices give the details.
func whyEmpty(run *profile.Run, m *model.Model, section profile.Section, thing string) string {
	switch {
	case view.IsImported(run):
		return fmt.Sprintf("The imported timings have no %s.", thing)
	case run.Header.Options.Training != nil && section != profile.SectionTraining:
		return "A training benchmark does not measure this."
	case !run.Header.Options.Wants(section) && run.Header.Options.Light:
		return fmt.Sprintf("A light run leaves this out. To have it, name %s in --probes.", section)
	case !run.Header.Options.Wants(section):
		return fmt.Sprintf("Not asked for: --probes did not include %s.", section)
	case len(m.Hosts) > 0 && len(m.HostsWith(model.StatusFailed)) == len(m.Hosts):
		return fmt.Sprintf("No %s was measured, because no host answered.", thing)
	case !m.Complete:
		return fmt.Sprintf("No %s was measured before the run stopped.", thing)
	default:
		return fmt.Sprintf("No %s was measured.", thing)
	}
}

// noticesOf folds a section's notices, and the failures of the driver and of the CPU, which have no row in the device table.
func noticesOf(run *profile.Run, section profile.Section) []view.Remark {
	notices := view.Notices(run, func(n profile.Notice) bool { return n.Section == section })
	for _, f := range run.Failures {
		switch {
		case f.Device == profile.DeviceDriver && section == profile.SectionGPU:
			notices = append(notices, view.Said{Message: "the GPU driver failed: " + f.Error, Subject: f.Host})
		case f.Device == profile.DeviceCPU && section == profile.SectionCompute:
			notices = append(notices, view.Said{Message: "the CPU's matmul failed: " + f.Error, Subject: f.Host})
		}
	}
	return view.Fold(notices)
}
