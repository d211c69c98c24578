package profile

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"ape/internal/endpoint"
	"ape/internal/textfile"
	"ape/profile/internal/benchlog"
)

// The limits of one import keep it within a few GB of memory.
const (
	maxImportBytes   = 512 << 20 // of one file
	maxLogBytes      = 16 << 20  // of one benchmark's log
	maxImportTimings = 5_000_000
	maxImportHosts   = 16_384
)

const (
	splitHint    = "import fewer hosts or sizes"
	toolsHint    = "ape reads osu_latency, osu_bw, osu_allreduce, IMB PingPong, Uniband and Allreduce, NetPIPE, ib_write_bw, ib_send_bw, nccl-tests, bandwidthTest, nvbandwidth, and its own CSV"
	encodingHint = `save the file as "CSV UTF-8"`
)

// ImportOptions supplies what the imported files do not say.
type ImportOptions struct {
	// Version names the build of ape, for the header.
	Version string
	// From and To name the two ends of a benchmark, and Ranks counts those of a collective.
	From, To string
	Ranks    int
}

// Import makes one run from benchmarks' output and CSV files, as docs/import.md describes.
// The notes tell the user what was left out or changed. A fault in a file is an *InputError.
func Import(files []string, options ImportOptions) (run *Run, notes []string, err error) {
	if len(files) == 0 {
		return nil, nil, badInput("name one or more files", "nothing to import")
	}
	im := newImporter(options)
	for _, file := range files {
		if err := im.addFile(file); err != nil {
			return nil, nil, at(file, 0, err)
		}
	}
	return im.run, im.notes, nil
}

// importer collects timings into a run. It knows no file format: a format's reader feeds it.
type importer struct {
	run     *Run
	notes   []string
	file    string
	options ImportOptions
	sources map[series]source
	// endpoints maps each spelling met so far to the name in the run.
	endpoints map[string]string
	// hosts maps a lower-case name to its first spelling.
	hosts      map[string]string
	conditions map[Conditions]*Conditions
	// These keep a note from being repeated.
	respelled, oddTransport, oddMemory bool
}

func newImporter(options ImportOptions) *importer {
	now := time.Now().UTC().Truncate(time.Second)
	return &importer{
		run:     &Run{Header: Header{Format: Format, Version: options.Version, Started: now}, End: &End{Time: now}},
		options: options, endpoints: map[string]string{}, hosts: map[string]string{},
		conditions: map[Conditions]*Conditions{}, sources: map[series]source{},
	}
}

func (im *importer) addFile(file string) error {
	text, err := textfile.Load(file, maxImportBytes)
	switch {
	case errors.Is(err, textfile.ErrTooLarge):
		return fileError(file, err, splitHint)
	case errors.Is(err, textfile.ErrNotText):
		return fileError(file, err, encodingHint)
	case err != nil:
		return fileError(file, err, "give the path of a text file that you can read")
	}
	im.file = file
	im.run.Header.Imported = append(im.run.Header.Imported, filepath.Base(file))
	return im.addText(text)
}

func (im *importer) addText(text string) error {
	if _, _, err := findHeader(text); err != nil {
		if tables := benchlog.Tables(text[:min(len(text), maxLogBytes)], im.options.Ranks); len(tables) > 0 && len(text) > maxLogBytes {
			return badInput("cut the tables out of it", "the log is larger than the limit of %d MiB", maxLogBytes>>20)
		} else if len(tables) > 0 {
			return im.addTables(tables)
		}
	} else if im.options.From != "" {
		im.note("--from and --to do not apply, since a CSV file names its own ends")
	}
	before := len(im.run.Timings)
	if err := readCSV(text, im); err != nil {
		return err
	}
	if seemsNotSeconds(im.run.Timings[before:]) {
		im.note("every time is %g s or more, even for small messages; check that the times are in seconds", slowestPlausible)
	}
	return nil
}

// slowestPlausible is in seconds. No link in a cluster needs this long for a small message,
// while a table in microseconds has nothing below it.
const slowestPlausible = 0.1

func seemsNotSeconds(timings []Timing) bool {
	return slices.ContainsFunc(timings, func(t Timing) bool { return t.Bytes <= 4096 }) &&
		!slices.ContainsFunc(timings, func(t Timing) bool { return t.Median < slowestPlausible })
}

func (im *importer) note(format string, args ...any) {
	im.notes = append(im.notes, im.file+": "+fmt.Sprintf(format, args...))
}

func (im *importer) add(t Timing, conditions Conditions) (err error) {
	if len(im.run.Timings) == maxImportTimings {
		return badInput(splitHint, "more than the limit of %d timings", maxImportTimings)
	}
	if err := t.check(); err != nil {
		return badInput("correct or delete the row; if a spreadsheet rounded the times, show more digits and save again", "%w", err)
	}
	if t.From, err = im.endpoint(t.From); err != nil {
		return err
	}
	if t.To, err = im.endpoint(t.To); err != nil {
		return err
	}
	t.Conditions = im.share(conditions)
	im.run.Timings = append(im.run.Timings, t)
	return nil
}

func (im *importer) share(c Conditions) *Conditions {
	shared, known := im.conditions[c]
	if !known && c != (Conditions{}) {
		if c.Transport != "" && c.Transport != MPI && c.Transport != TCP && !im.oddTransport {
			im.oddTransport = true
			im.note("kept the transport %.40q, which is neither mpi nor tcp", c.Transport)
		}
		if !slices.Contains([]Memory{"", Pageable, Pinned, Peer, Staged}, c.Memory) && !im.oddMemory {
			im.oddMemory = true
			im.note("kept the memory %.40q, which is none of pinned, pageable, peer and staged", c.Memory)
		}
		shared = new(c)
		im.conditions[c] = shared
	}
	return shared
}

// endpoint returns the run's name for an endpoint, and lists its host if that is new.
func (im *importer) endpoint(spelling string) (string, error) {
	if name, ok := im.endpoints[spelling]; ok {
		return name, nil
	}
	spelling = strings.Clone(spelling) // or it would keep its whole row in memory
	end := endpoint.Parse(spelling)
	switch {
	case strings.ContainsRune(spelling, unicode.ReplacementChar):
		return "", badInput(encodingHint, "the name %.80q is not UTF-8", spelling)
	case strings.ContainsFunc(spelling, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", badInput("type the name again", "the name %.80q holds an invisible character", spelling)
	case end.Host == "" || strings.Trim(spelling, "/") != spelling:
		return "", badInput("write a host, such as n01, or a device in it, such as n01/gpu0", "%.80q is not an endpoint", spelling)
	}
	first, err := im.host(end.Host)
	if err != nil {
		return "", err
	}
	name := endpoint.Of(first, end.Device).String()
	im.endpoints[spelling] = name
	return name, nil
}

func (im *importer) host(name string) (string, error) {
	key := strings.ToLower(name)
	first, known := im.hosts[key]
	if known {
		if first != name && !im.respelled {
			im.respelled = true
			im.note("names that differ only in letter case are one host, such as %.80q and %.80q", first, name)
		}
		return first, nil
	}
	if len(im.hosts) == maxImportHosts {
		return "", badInput(splitHint, "more than the limit of %d hosts", maxImportHosts)
	}
	im.hosts[key] = name
	im.run.Header.Hosts = append(im.run.Header.Hosts, Host{Name: name})
	return name, nil
}
