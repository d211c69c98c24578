package text

import (
	"slices"
	"strings"
	"unicode"

	"ape/internal/lists"
	"ape/internal/plain"
	"ape/model"
)

// shortener makes the hosts' names fit a column. It leaves out only what all of them share, so they still tell the hosts apart.
type shortener struct{ start, domain string }

// namesBeside leaves the names whole in a pipe, for grep.
func (p *printer) namesBeside(m *model.Model, columns []column) shortener {
	if !p.IsTerminal {
		return shortener{}
	}
	return shortenerFor(m, p.Width-widthOf(columns)-2*len(gap))
}

// shortenerFor drops nothing if the names fit, then their domain, and then their common start too.
func shortenerFor(m *model.Model, room int) (s shortener) {
	names := lists.Map(m.Hosts, func(h model.Host) string { return h.Name })
	fits := func() bool {
		return !slices.ContainsFunc(names, func(name string) bool { return len([]rune(s.shorten(name))) > room })
	}
	shared := func(has func(name, part string) bool, part string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return !has(name, part) })
	}
	if fits() {
		return s
	}
	first := names[0]
	for i, r := range first {
		// The end of an address is no domain.
		if r == '.' && i > 0 && strings.ContainsFunc(first[i:], unicode.IsLetter) && shared(strings.HasSuffix, first[i:]) {
			s.domain = first[i:]
			break
		}
	}
	if fits() {
		return s
	}
	for i, r := range strings.TrimSuffix(first, s.domain) {
		if r == '-' && i > 1 && shared(strings.HasPrefix, first[:i+1]) {
			s.start = first[:i+1]
		}
	}
	return s
}

func (s shortener) shorten(name string) string {
	name = strings.TrimSuffix(name, s.domain)
	if s.start != "" {
		name = "…" + strings.TrimPrefix(name, s.start)
	}
	return plain.Line(name)
}

// note says what was left out, if anything.
func (s shortener) note() string {
	switch {
	case s.start != "" && s.domain != "":
		return "Names begin with " + s.start + " and end in " + s.domain
	case s.start != "":
		return "Names begin with " + s.start
	case s.domain != "":
		return "Names end in " + s.domain
	}
	return ""
}
