package text

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"ape/internal/lists"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

const rankingsShown = 6

func (s *summary) rankings(title string, all []view.Ranking) {
	width := 0
	for _, r := range all[:min(len(all), rankingsShown)] {
		width = max(width, utf8.RuneCountInString(r.Label()))
	}
	s.list(title, lists.Map(all, func(r view.Ranking) string {
		spread := ""
		if r.Range != "" {
			spread = r.Range + " over " + r.Count
		}
		row := fmt.Sprintf("%-*s  %-11s  %s", width, r.Label(), r.Median, spread)
		if s.Overflows("  " + row) {
			return fmt.Sprintf("%-*s  %s\n%s", width, r.Label(), r.Median, spread)
		}
		return row
	}), rankingsShown)
}

// nccl prints only the allreduce. The report has the other operations.
func (s *summary) nccl(m *model.Model) {
	allreduces := lists.Filter(view.NCCLFamilies(m), func(f view.NCCLFamily) bool { return f.Operation == profile.Allreduce })
	s.rankings("NCCL allreduce (bus bandwidth: median, range)", lists.Map(allreduces, view.NCCLFamily.Ranking))
	s.rankings("GPU to remote GPU, through NCCL (median, range)", view.DirectRankings(m))
}

// quietNotice prints why a section has no figures, which was no news while the run went on.
func (s *summary) quietNotice(run *profile.Run, section profile.Section) {
	if i := slices.IndexFunc(run.Notices, func(n profile.Notice) bool { return n.Quiet && n.Section == section }); i >= 0 {
		s.line("")
		s.line("%s", run.Notices[i].Message)
	}
}
