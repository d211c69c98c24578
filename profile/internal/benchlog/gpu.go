package benchlog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	ncclRank     = regexp.MustCompile(`^# Rank \d+ .*Pid \d+ on `)
	elementBytes = map[string]int64{
		"int8": 1, "uint8": 1, "f8e4m3": 1, "f8e5m2": 1, "half": 2, "bfloat16": 2, "int32": 4, "uint32": 4, "float": 4, "int64": 8, "uint64": 8, "double": 8,
	}
)

func (s *scanner) nccl(line string) bool {
	names := strings.Fields(line)[1:]
	switch {
	case strings.HasPrefix(line, "# nThread "):
		s.announce(Table{})
	case ncclRank.MatchString(line):
		s.next.Ranks++
	case strings.HasPrefix(line, "# (B) (elements)") && s.open != nil && !strings.Contains(line, "(us)"):
		s.open.skip("its times are not in microseconds")
	case strings.HasPrefix(line, "# size count type "):
		s.next = Table{Title: "nccl-tests", Kind: Allreduce, Library: "NCCL", Ranks: s.next.Ranks}
		t := s.begin(layout{column: slices.Index(names, "time"), width: len(names), unit: microsecond})
		if s.column < 0 {
			t.skip("it has no column of times")
		}
		s.inspect = func(cells []string) { s.inspectNCCL(t, names, cells) }
	default:
		return false
	}
	return true
}

// inspectNCCL tells an allreduce by its rows, since most versions do not name the collective.
// Only it reduces, has no root, and counts the elements of the whole size.
func (s *scanner) inspectNCCL(t *Table, names, cells []string) {
	cell := func(name, absent string) string {
		if i := slices.Index(names, name); i >= 0 {
			return cells[i]
		}
		return absent
	}
	size, _ := strconv.ParseInt(cells[0], 10, 64)
	count, _ := strconv.ParseInt(cells[1], 10, 64)
	if cell("redop", "none") == "none" || cell("root", "-1") != "-1" || size != count*elementBytes[cells[2]] {
		t.skip("it is no allreduce")
	}
	if wrong := cell("#wrong", "0"); wrong != "0" && wrong != "N/A" {
		t.skip("it got wrong results on line %d", s.line)
	}
}

var (
	cudaDevice = regexp.MustCompile(`^Device (\d{1,3}): `)
	cudaTitle  = regexp.MustCompile(`^((?:Host|Device) to (?:Host|Device)) Bandwidth, (\d+) Device`)
	cudaHeader = regexp.MustCompile(`^Transfer Size \(Bytes\) Bandwidth ?\((GB|MB)/s\)`)
	// The versions that print MB/s divide by 2^20, and take a second for 2^10 ms.
	cudaUnits = map[string]float64{"GB": 1e9, "MB": 1.024e6}
)

func (s *scanner) bandwidthTest(line string) bool {
	device, title, header := cudaDevice.FindStringSubmatch(line), cudaTitle.FindStringSubmatch(line), cudaHeader.FindStringSubmatch(line)
	switch {
	case device != nil:
		s.next.GPU, _ = strconv.Atoi(device[1])
	case title != nil:
		kind := map[string]Kind{"Host to Device": ToGPU, "Device to Host": FromGPU}[title[1]]
		s.announce(Table{Title: "bandwidthTest " + title[1], Kind: kind, GPU: s.next.GPU, Library: "CUDA"})
		if kind == 0 {
			s.next.skip("a copy within one GPU is no link")
		} else if title[2] != "1" {
			s.next.skip("it is the sum over %s GPUs", title[2])
		}
	case line == "PAGEABLE Memory Transfers":
		s.next.Pageable = true
	case header != nil:
		s.begin(layout{column: 1, unit: cudaUnits[header[1]], isRate: true})
	case line == "Result = FAIL":
		for _, t := range s.tables {
			if t.Library == "CUDA" {
				t.skip("the test failed")
			}
		}
	default:
		return false
	}
	return true
}
