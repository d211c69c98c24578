package benchlog

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	cudaDevice = regexp.MustCompile(`^Device (\d{1,3}): `)
	cudaTitle  = regexp.MustCompile(`^((?:Host|Device) to (?:Host|Device)) Bandwidth, (\d+) Device`)
	cudaHeader = regexp.MustCompile(`^Transfer Size \(Bytes\) Bandwidth ?\((GB|MB)/s\)`)
	cudaCSV    = regexp.MustCompile(`^bandwidthTest-((\w2\w)(-Pinned|-Paged)?(?:-WriteCombined)?), Bandwidth = ([\d.]+) (GB|MB)/s, Time = ([\d.]+) s, Size = (\d+) bytes, NumDevsUsed = (\d+)$`)
	cudaKinds  = map[string]Kind{"Host to Device": ToGPU, "H2D": ToGPU, "Device to Host": FromGPU, "D2H": FromGPU}
	// The versions that print MB/s divide by 2^20, and take a second for 2^10 ms.
	cudaUnits = map[string]float64{"GB": 1e9, "MB": 1.024e6}
)

func (s *scanner) bandwidthTest(line string) bool {
	device, title, header := cudaDevice.FindStringSubmatch(line), cudaTitle.FindStringSubmatch(line), cudaHeader.FindStringSubmatch(line)
	csvRow := cudaCSV.FindStringSubmatch(line)
	switch {
	case device != nil:
		s.next.GPU, _ = strconv.Atoi(device[1])
	case title != nil:
		s.announceCopies(title[1], cudaKinds[title[1]], title[2])
	case csvRow != nil:
		s.bandwidthTestCSV(csvRow)
	case strings.HasPrefix(line, "bandwidthTest-"):
		s.announce(Table{Title: "a row of bandwidthTest", Skipped: "it is not as the tool writes it", GPU: s.next.GPU})
		s.begin(layout{})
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

func (s *scanner) announceCopies(name string, kind Kind, gpus string) {
	s.announce(Table{Title: "bandwidthTest " + name, Kind: kind, GPU: s.next.GPU, Library: "CUDA"})
	if kind == 0 {
		s.next.skip("a copy within one GPU is no link")
	} else if gpus != "1" {
		s.next.skip("it is the sum over %s GPUs", gpus)
	}
}

// bandwidthTestCSV reads one line of `bandwidthTest --csv`, each of which says what it measures.
func (s *scanner) bandwidthTestCSV(cells []string) {
	name, way, memory, rate, unit, time, size, gpus := cells[1], cells[2], cells[3], cells[4], cells[5], cells[6], cells[7], cells[8]
	if s.open == nil || s.open.Title != "bandwidthTest "+name || s.open.GPU != s.next.GPU {
		s.announceCopies(name, cudaKinds[way], gpus)
		s.next.Pageable = memory == "-Paged"
		s.begin(layout{column: 1, width: 3, unit: cudaUnits[unit], isRate: true})
	}
	s.inspect = func(row *Row, _ []string) {
		// With MB/s the tool works its time out from another unit than that of its rate.
		if unit == "GB" && !parsePrinted(time).agreesWith(row.Seconds, parsePrinted(rate)) {
			s.open.skip("line %d gives a time of %s s, but its size and bandwidth mean %.5f", s.line, time, row.Seconds)
		}
	}
	s.row([]string{size, rate, time})
}

// nvbandwidthBytes stands for the size of its copies, which it does not print. Its default is no smaller.
const nvbandwidthBytes = 64 << 20

var (
	nvbandwidthTitle = regexp.MustCompile(`^Running (\w+_(?:ce|sm))\.$`)
	nvbandwidthCell  = regexp.MustCompile(`^(\d+\.\d\d|N/A)$`)
	// The other tests run several copies at once, or copy with a kernel.
	nvbandwidthKinds = map[string]Kind{
		"host_to_device_memcpy_ce": ToGPU, "device_to_host_memcpy_ce": FromGPU,
		"device_to_device_memcpy_read_ce": BetweenGPUs, "device_to_device_memcpy_write_ce": BetweenGPUs,
	}
)

func (s *scanner) nvbandwidth(line string) bool {
	title := nvbandwidthTitle.FindStringSubmatch(line)
	switch {
	case title != nil:
		s.announce(Table{Title: "nvbandwidth " + title[1], Kind: nvbandwidthKinds[title[1]], EachRowNamesGPUs: true,
			Remark: "it does not print its size, so the rates are stored for 64 MiB"})
	case strings.HasPrefix(s.next.Title, "nvbandwidth") && s.open == nil && strings.HasPrefix(line, "mem"):
		if t := s.begin(layout{readCells: s.matrixReader()}); t.Kind == 0 || !strings.HasSuffix(line, "bandwidth (GB/s)") {
			t.skip(notRead)
		}
	case strings.HasPrefix(s.next.Title, "nvbandwidth") && strings.HasPrefix(line, "SUM "):
		s.announce(Table{})
	default:
		return false
	}
	return true
}

// matrixReader takes the first line for the GPUs of the columns.
// Between GPUs the one of the row does the reading or the writing, whichever way the header's arrow points.
func (s *scanner) matrixReader() func(cells []string) {
	var columns []string
	return func(cells []string) {
		t := s.open
		if columns == nil {
			columns = cells
			return
		}
		if len(cells) != 1+len(columns) || !nvbandwidthCell.MatchString(cells[len(columns)]) {
			t.Damaged = append(t.Damaged, s.line)
			return
		}
		for i, cell := range cells[1:] {
			rate := parsePrinted(cell).value
			if rate == 0 {
				continue
			}
			row := Row{Bytes: nvbandwidthBytes, Seconds: nvbandwidthBytes / (rate * 1e9)}
			row.GPU, _ = strconv.Atoi(columns[i])
			if t.Kind == BetweenGPUs {
				row.Peer, _ = strconv.Atoi(cells[0])
			}
			if strings.Contains(t.Title, "_write_") {
				row.GPU, row.Peer = row.Peer, row.GPU
			}
			t.Rows = append(t.Rows, row)
		}
	}
}
