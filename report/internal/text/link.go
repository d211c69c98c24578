package text

import (
	"cmp"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	pretty "github.com/jedib0t/go-pretty/v6/text"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/plain"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// Link writes a link by size in OSU's units. As there, each line that is no row of figures starts with #.
func Link(w io.Writer, run *profile.Run, sheet view.LinkSheet) error {
	p := newPrinter(w)
	// A sweep adds sizes around each change of protocol, which differ between the directions.
	onlyPowers := !view.IsImported(run) && len(run.Header.Options.Sizes) == 0
	for i, ways := range lists.GroupBy(sheet.Directions, func(d view.Direction) string { return d.Route }) {
		if i > 0 {
			p.line("")
		}
		p.comment(linkTitle(sheet, ways[0].Route))
		for _, f := range sheet.Findings {
			p.comment(onlyIf(i == 0, string(f.Severity)+": "+f.Summary))
		}
		p.notesOn(ways)
		if sizes := sizesOf(ways, onlyPowers); len(sizes) > 0 {
			p.comment(onlyIf(i == 0, "Latency is one message's transit time, and Single its size over that time. Streamed has many messages in flight, as in osu_bw."))
			p.bySize(ways, sizes)
		}
	}
	return p.out.Flush()
}

// comment prints nothing for an empty text.
func (p *printer) comment(text string) {
	if text = strings.TrimSpace(plain.Line(text)); text != "" {
		p.asIs("# " + strings.ReplaceAll(p.Hang("    ", text), "\n ", "\n#")[len("    "):])
	}
}

func linkTitle(sheet view.LinkSheet, route string) string {
	ends := sheet.From + " and " + sheet.To
	if sheet.From == sheet.To && endpoint.Parse(sheet.From).Kind == endpoint.Host {
		ends = "Two ranks on " + sheet.From
	}
	switch route {
	case "":
		return ends
	case string(profile.Pinned), string(profile.Pageable):
		return ends + ", with " + route + " memory"
	case string(profile.Peer):
		return ends + ", directly"
	case string(profile.Staged):
		return ends + ", staged through host memory"
	}
	return ends + ", over " + strings.ToUpper(route)
}

// notesOn says once what is true of both directions.
func (p *printer) notesOn(ways []view.Direction) {
	nameOf := func(d view.Direction) string { return d.From + " to " + d.To }
	for _, alike := range lists.GroupBy(ways, basisNote) {
		subject := "This pair"
		if len(alike) < len(ways) {
			subject = nameOf(alike[0])
		}
		p.comment(onlyIf(basisNote(alike[0]) != "", subject+" "+basisNote(alike[0])))
	}
	var hints []string
	for _, d := range ways {
		reason, hint, _ := strings.Cut(d.Missing, "\n")
		p.comment(reason)
		p.comment(onlyIf(d.Warning != "", nameOf(d)+": "+d.Warning))
		hints = append(hints, hint)
	}
	for _, hint := range slices.Compact(hints) {
		p.comment(hint)
	}
	if slices.ContainsFunc(ways, func(d view.Direction) bool { return d.LoadBytesPerSecond > 0 }) {
		loads := lists.Map(ways, func(d view.Direction) string {
			return cmp.Or(phrase("%s", d.LoadBytesPerSecond, units.Rate), "not measured")
		})
		p.comment("Under load, beside other flows: " + strings.Join(loads, ", and back ") + ".")
	}
}

// basisNote is empty for a direction whose figures were all measured, size by size.
func basisNote(d view.Direction) string {
	has := func(wanted func(view.Size) bool) bool { return slices.ContainsFunc(d.Sizes, wanted) }
	measured := has(func(s view.Size) bool { return s.Basis == model.Measured || s.StreamBasis == model.Measured })
	swept := has(func(s view.Size) bool { return s.Basis == model.Measured && s.Bytes > view.SmallBytes })
	estimated := has(func(s view.Size) bool { return s.Basis == model.Estimated || s.StreamBasis == model.Estimated })
	const marked = " Figures with " + estimateMark + " are only estimated, from other links."
	switch {
	case estimated && !measured:
		return "was not measured by itself." + marked
	case measured && !swept:
		return "was not swept by size." + onlyIf(estimated, marked)
	case estimated:
		return "was not streamed." + marked
	}
	return ""
}

func sizesOf(ways []view.Direction, onlyPowers bool) (sizes []int64) {
	for _, d := range ways {
		for i, s := range d.Sizes {
			if !onlyPowers || bits.OnesCount64(uint64(s.Bytes)) <= 1 || s.StreamBytesPerSecond > 0 || i == len(d.Sizes)-1 {
				sizes = append(sizes, s.Bytes)
			}
		}
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

// bySize has three columns for each direction, whatever was measured, so that a script can count on them.
func (p *printer) bySize(ways []view.Direction, sizes []int64) {
	const mega = 1e6
	// The first row has the units.
	columns := []column{{"# Size", pretty.AlignLeft, append([]string{"# (B)"}, lists.Map(sizes, func(bytes int64) string { return strconv.FormatInt(bytes, 10) })...)}}
	names := "#"
	for i, d := range ways {
		latency, single, streamed := []string{"(us)"}, []string{"(MB/s)"}, []string{"(MB/s)"}
		for _, bytes := range sizes {
			var s view.Size
			if at := slices.IndexFunc(d.Sizes, func(s view.Size) bool { return s.Bytes == bytes }); at >= 0 {
				s = d.Sizes[at]
			}
			latency, single = append(latency, osuFigure(s.Seconds*mega, s.Basis)), append(single, osuFigure(s.BytesPerSecond/mega, s.Basis))
			streamed = append(streamed, osuFigure(s.StreamBytesPerSecond/mega, s.StreamBasis))
		}
		start := widthOf(columns)
		columns = append(columns, column{"   Latency", pretty.AlignRight, latency}, column{"Single", pretty.AlignRight, single}, column{"Streamed", pretty.AlignRight, streamed})
		name, room := plain.Line(d.From+" -> "+d.To), widthOf(columns)-start-len(gap)
		if len(name) > room {
			name = []string{"first -> second", "second -> first"}[i]
		}
		names = pretty.Pad(names, start+len(gap), ' ') + pretty.AlignRight.Apply(name, room)
	}
	if len(ways) > 1 {
		p.asIs(names)
	}
	p.table("", columns)
}

// osuFigure has OSU's two decimals, and more where those would show a zero.
func osuFigure(value float64, basis model.Basis) string {
	mark := onlyIf(basis == model.Estimated, estimateMark)
	switch {
	case value <= 0:
		return unknown
	case value < 0.1:
		return mark + units.ThreeDigits(value)
	}
	return fmt.Sprintf("%s%.2f", mark, value)
}
