package report

import (
	"encoding/json"
	"fmt"
	"io"

	"ape/model"
	"ape/profile"
	"ape/report/internal/text"
	"ape/report/internal/view"
)

// ShowOptions say what Show writes. The zero value gives all hosts, as text.
type ShowOptions struct {
	// Endpoints is one host, or the two ends of a link.
	Endpoints []string
	JSON      bool
}

// Show writes what `ape show` prints. If w is a terminal, the text is fitted to it and coloured.
// The error for a name that the run lacks wraps model.ErrUnknownEndpoint.
func Show(w io.Writer, run *profile.Run, m *model.Model, o ShowOptions) (err error) {
	names := make([]string, len(o.Endpoints))
	for i, typed := range o.Endpoints {
		if names[i], err = view.Resolve(m, typed); err != nil {
			return err
		}
	}
	switch encoder := json.NewEncoder(w); {
	case len(names) == 0 && o.JSON:
		return encoder.Encode(struct {
			model.Verdict
			Hosts []view.Standing `json:"hosts"`
		}{m.Verdict(), view.StandingsOf(run, m, view.FiguresOf(run, m))})
	case len(names) == 0:
		return text.Cluster(w, run, m)
	case len(names) == 1 && o.JSON:
		return encoder.Encode(view.HostSheetOf(run, m, names[0]))
	case len(names) == 1:
		return text.Host(w, m, view.HostSheetOf(run, m, names[0]))
	case len(names) == 2 && o.JSON:
		return encoder.Encode(view.LinkSheetOf(run, m, names[0], names[1]))
	case len(names) == 2:
		return text.Link(w, run, view.LinkSheetOf(run, m, names[0], names[1]))
	}
	return fmt.Errorf("%d endpoints are too many to show: give one host, or the two ends of a link", len(names))
}
