package model

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ape/profile"
)

const (
	// maxPlainLinks is all pairs of 128 hosts. A model with more packs its links between hosts.
	maxPlainLinks = 128 * 128
	// A packed link has these numbers, and then those of each segment.
	packedHead, packedSegment = 9, 5
)

// modelFields is a Model without its methods.
type modelFields Model

// storedModel is the form of model.json.
type storedModel struct {
	*modelFields
	Links       []Link   `json:"links"`
	PackedLinks []string `json:"packed_links,omitempty"`
}

// MarshalJSON writes model.json.
func (m *Model) MarshalJSON() ([]byte, error) {
	stored := storedModel{modelFields: (*modelFields)(m), Links: m.Links}
	if len(m.Links) <= maxPlainLinks || m.number == nil {
		return json.Marshal(stored)
	}
	// Numbers need no escapes, so the list is spliced in as text. That saves several copies of a hundred megabytes.
	stored.Links = []Link{}
	var packed []byte
	for i := range m.Links {
		l := &m.Links[i]
		from, to := m.number[l.From], m.number[l.To]
		if max(from, to) >= len(m.Hosts) || l.Warning != "" || l.Memory != "" && l.Memory != profile.Pageable {
			stored.Links = append(stored.Links, *l)
			continue
		}
		packed = append(l.appendPacked(append(packed, `,"`...), from, to), '"')
	}
	rest, err := json.Marshal(stored)
	if err != nil || len(packed) == 0 {
		return rest, err
	}
	return slices.Concat(rest[:len(rest)-1], []byte(`,"packed_links":[`), packed[1:], []byte("]}")), nil
}

// UnmarshalJSON reads model.json. The model then predicts as the one that was written, but lacks the fields that the file does not hold, such as Points.
func (m *Model) UnmarshalJSON(text []byte) error {
	*m = Model{}
	stored := storedModel{modelFields: (*modelFields)(m)}
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	m.Links = stored.Links
	for _, packed := range stored.PackedLinks {
		l, ok := m.unpack(packed)
		if !ok {
			return fmt.Errorf("the packed link %.80q cannot be read", packed)
		}
		m.Links = append(m.Links, l)
	}
	m.sortLinks()
	m.indexPorts()
	return nil
}

func (l *Link) appendPacked(text []byte, from, to int) []byte {
	// Nine digits are more than any timing has, but a line whose terms cancel needs them all.
	digits := 9
	add := func(numbers ...float64) {
		for _, x := range numbers {
			if whole := int64(x); float64(whole) == x {
				text = strconv.AppendInt(text, whole, 10)
			} else {
				text = strconv.AppendFloat(text, x, 'g', digits, 64)
			}
			text = append(text, ' ')
		}
	}
	var tail Tail
	if l.Tail != nil {
		tail = *l.Tail
	}
	add(float64(from), float64(to), oneIf(l.Memory != ""), l.StreamBytesPerSecond, l.LoadBytesPerSecond, tail.Slope, tail.Low, tail.High, oneIf(tail.Streamed))
	for _, s := range l.Segments {
		if s.Intercept < 0 || s.Slope < 0 {
			digits = -1
		}
		add(float64(s.MinBytes), float64(s.MaxBytes), s.Intercept, s.Slope, s.Spread)
	}
	return text[:len(text)-1]
}

func oneIf(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func (m *Model) unpack(packed string) (Link, bool) {
	var n []float64
	for field := range strings.FieldsSeq(packed) {
		x, err := strconv.ParseFloat(field, 64)
		if err != nil {
			return Link{}, false
		}
		n = append(n, x)
	}
	isHost := func(x float64) bool { return x >= 0 && x < float64(len(m.Hosts)) }
	if len(n) < packedHead || (len(n)-packedHead)%packedSegment != 0 || !isHost(n[0]) || !isHost(n[1]) {
		return Link{}, false
	}
	l := Link{From: m.Hosts[int(n[0])].Name, To: m.Hosts[int(n[1])].Name, StreamBytesPerSecond: n[3], LoadBytesPerSecond: n[4]}
	if n[2] != 0 {
		l.Memory = profile.Pageable
	}
	if n[5] != 0 {
		l.Tail = &Tail{Slope: n[5], Low: n[6], High: n[7], Streamed: n[8] != 0}
	}
	l.Segments = []Segment{}
	for s := n[packedHead:]; len(s) > 0; s = s[packedSegment:] {
		l.Segments = append(l.Segments, Segment{int64(s[0]), int64(s[1]), s[2], s[3], s[4]})
	}
	return l, true
}

// sortLinks numbers the endpoints of a decoded model, so that its links are found as quickly as a built one's.
func (m *Model) sortLinks() {
	m.number = make(map[string]int, len(m.Hosts))
	add := func(name string) {
		if _, known := m.number[name]; !known {
			m.number[name] = len(m.number)
		}
	}
	for _, h := range m.Hosts {
		add(h.Name)
	}
	for _, links := range [][]Link{m.Links, m.PageableLinks} {
		for i := range links {
			add(links[i].From)
			add(links[i].To)
		}
		slices.SortFunc(links, func(a, b Link) int {
			if a.From != b.From {
				return m.number[a.From] - m.number[b.From]
			}
			return m.number[a.To] - m.number[b.To]
		})
	}
}
