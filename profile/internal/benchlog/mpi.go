package benchlog

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ape/internal/bus"
)

const (
	microsecond = 1e-6
	notRead     = "ape does not read this benchmark"
)

var (
	osuTitle   = regexp.MustCompile(`^# ?OSU (\S+) (.*?) Test\b`)
	osuBuffers = regexp.MustCompile(`^# Send Buffer on \S+ \((\w)\w*\) and Receive Buffer on \S+ \((\w)`)
	osuHeader  = regexp.MustCompile(`(?i)^# ?Size (?:(?:Avg )?Latency ?\((us)\)|Bandwidth ?\((MB/s)\))?`)
	osuKinds   = map[string]Kind{"Latency": Transit, "Bandwidth": Stream, "Allreduce Latency": Collective}
)

func (s *scanner) osu(line string) bool {
	if title := osuTitle.FindStringSubmatch(line); title != nil {
		s.announce(Table{Title: "OSU " + title[1] + " " + title[2], Kind: osuKinds[title[2]], Operation: bus.Allreduce})
		// A title such as MPI-CUDA is all that new versions say of their buffers.
		if strings.HasPrefix(title[1], "MPI-") {
			s.next.OnGPU = [2]bool{true, true}
		}
		if s.next.Kind == 0 || !strings.HasPrefix(title[1], "MPI") {
			s.next.skip(notRead)
		}
		return true
	}
	if buffers := osuBuffers.FindStringSubmatch(line); buffers != nil {
		s.next.OnGPU = [2]bool{buffers[1] != "H", buffers[2] != "H"}
		return true
	}
	header := osuHeader.FindStringSubmatch(line)
	if header == nil || header[1]+header[2] == "" && !strings.HasPrefix(s.next.Title, "OSU") {
		return false
	}
	l := layout{column: 1, unit: microsecond}
	if header[2] != "" {
		l.unit, l.isRate = 1e6, true
	}
	t := s.begin(l)
	if header[1]+header[2] == "" || l.isRate != (t.Kind == Stream) {
		t.skip("its second column is not the one that ape knows")
	}
	s.inspect = func(_ *Row, cells []string) {
		if slices.Contains(cells, "Fail") {
			t.skip("its validation failed on line %d", s.line)
		}
	}
	return true
}

var (
	imbTitle     = regexp.MustCompile(`^# ?Benchmarking (\S+)`)
	imbProcesses = regexp.MustCompile(`^# #processes = (\d{1,7})\b`)
	imbColumns   = map[string]struct {
		kind   Kind
		column string
	}{"PingPong": {Transit, "t[usec]"}, "Uniband": {Stream, "mbytes/sec"}, "Allreduce": {Collective, "t_avg[usec]"}}
)

func (s *scanner) imb(line string) bool {
	if title := imbTitle.FindStringSubmatch(line); title != nil {
		s.announce(Table{Title: "IMB " + title[1]})
		return true
	}
	if count := imbProcesses.FindStringSubmatch(line); count != nil {
		s.next.Ranks, _ = strconv.Atoi(count[1])
		return true
	}
	names := strings.Fields(strings.ToLower(line))
	if !slices.Contains(names[:min(2, len(names))], "#repetitions") {
		return false
	}
	known := imbColumns[strings.TrimPrefix(s.next.Title, "IMB ")]
	t := s.begin(layout{column: slices.Index(names, known.column), width: len(names), unit: microsecond})
	t.Kind, t.Operation = known.kind, bus.Allreduce
	switch {
	case t.Kind == 0 || s.column < 0 || names[0] != "#bytes":
		t.skip(notRead)
	case t.Kind != Collective && t.Ranks != 2:
		t.skip("it is the sum over %d ranks, and no one link's", t.Ranks)
	case t.Kind == Stream:
		s.readUniband(t, slices.Index(names, "msg/sec"))
	}
	return true
}

// readUniband tells from the messages per second whether an Mbyte is 10^6 bytes or, as in older versions, 2^20.
func (s *scanner) readUniband(t *Table, messages int) {
	s.unit, s.isRate = 1e6, true
	if messages < 0 {
		t.skip("without Msg/sec its unit is unknown")
	}
	var surest, mbyte float64
	s.inspect = func(_ *Row, cells []string) {
		number := func(i int) float64 { value, _ := strconv.ParseFloat(cells[i], 64); return value }
		if digits := min(100*number(s.column), number(messages)); digits > surest {
			surest, mbyte = digits, number(0)*number(messages)/number(s.column)
		}
	}
	s.finish = func() {
		for i := 0; mbyte > 1.024e6 && i < len(t.Rows); i++ {
			t.Rows[i].Seconds *= 1e6 / (1 << 20)
		}
	}
}

var (
	netPIPEFile   = regexp.MustCompile(`^(\d+) (\d+\.\d{6}) (\d+\.\d{8})$`)
	netPIPEScreen = regexp.MustCompile(`^(\d+) bytes \d+ times --> (\d+\.\d\d) Mbps in (\d+\.\d\d) usec$`)
)

// netPIPE knows its rows, which have no header, by their rate agreeing with their time.
func (s *scanner) netPIPE(line string) bool {
	cells, unit := netPIPEFile.FindStringSubmatch(line), 1.0
	if cells == nil {
		cells, unit = netPIPEScreen.FindStringSubmatch(line), microsecond
	}
	if cells == nil {
		return false
	}
	bytes, _ := strconv.ParseInt(cells[1], 10, 64)
	mbps, _ := strconv.ParseFloat(cells[2], 64)
	time, _ := strconv.ParseFloat(cells[3], 64)
	const rounding = 0.1
	if want := 8 * float64(bytes) / (1 << 20) / (time * unit); time == 0 || math.Abs(mbps-want) > rounding*want+0.01 {
		return false
	}
	if t := s.open; t == nil || t.Title != "NetPIPE" || bytes < t.Rows[len(t.Rows)-1].Bytes {
		s.announce(Table{Title: "NetPIPE", Kind: Transit, AnyTransport: true})
		s.begin(layout{width: -1}) // any other row is damaged
	}
	s.open.Rows = append(s.open.Rows, Row{Bytes: bytes, Seconds: scaled(time, unit)})
	return true
}
