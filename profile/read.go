package profile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"ape/internal/textfile"
)

// maxLineBytes is many times the header of the largest host list.
const maxLineBytes = 64 << 20

// modelName is the file that users may copy in place of a whole run.
const modelName = "model.json"

const (
	runHint    = "give the folder that `ape run` or `ape import` wrote; any other file needs `ape import` first"
	damageHint = "correct or delete that line; the other lines do not depend on it"
)

// Load reads the run in a folder. It also takes the path of the file itself.
func Load(dir string) (*Run, error) {
	path := dir
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		path = filepath.Join(dir, FileName)
	}
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) && path != dir && exists(filepath.Join(dir, modelName)) {
		return nil, at(dir, 0, onlyAModel())
	}
	if err != nil {
		return nil, fileError(path, err, runHint)
	}
	defer func() { _ = file.Close() }()
	run, err := Read(file)
	if err != nil && filepath.Base(path) == modelName {
		err = onlyAModel()
	}
	return run, at(path, 0, err)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func onlyAModel() error {
	return badInput("give the folder that holds the run's "+FileName+"; only `ape predict` and `ape place` work from "+modelName+" alone",
		"this needs the run's %s, and %s is not enough", FileName, modelName)
}

// Read reads a profile. It skips kinds and keys that it does not know, and a last
// line that was cut short. Any other fault in the text is an *InputError.
func Read(r io.Reader) (*Run, error) {
	lines := bufio.NewScanner(textfile.Decode(r))
	lines.Buffer(make([]byte, 1<<16), maxLineBytes)
	unterminated := false
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, atEOF)
		unterminated = advance > 0 && data[advance-1] != '\n'
		return advance, line, err
	})
	d := decoder{names: interner{}, conditions: map[string]*Conditions{}}
	number := 0
	for lines.Scan() {
		number++
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 || unterminated && d.run != nil && !json.Valid(line) {
			continue
		}
		if err := d.decode(line); err != nil {
			return nil, at("", number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, at("", number+1, badInput(runHint, "the line is longer than %d MiB", maxLineBytes>>20))
	case err != nil:
		return nil, err
	case d.run == nil:
		return nil, badInput(runHint, "the profile is empty")
	}
	return d.run, nil
}

// interner keeps one copy of each string, since a million timings name only a few hosts.
type interner map[string]string

func (in interner) intern(s string) string {
	if kept, ok := in[s]; ok {
		return kept
	}
	in[s] = s
	return s
}

type decoder struct {
	run   *Run
	names interner
	// conditions is keyed by JSON text, so that each set-up is parsed and held once.
	conditions map[string]*Conditions
}

// timingLine is a timing with its conditions left unparsed.
type timingLine struct {
	Kind string `json:"kind"`
	Timing
	Conditions json.RawMessage `json:"conditions"`
}

func (d *decoder) decode(line []byte) error {
	if d.run == nil {
		return d.decodeHeader(line)
	}
	// Nearly every line is a timing, so one pass reads both the kind and a timing's keys.
	// A key of another type does not stop Unmarshal, but a bad time does.
	var timing timingLine
	err := json.Unmarshal(line, &timing)
	if err != nil && timing.Kind != kindTiming {
		var tag kindTag
		if err := json.Unmarshal(line, &tag); err != nil {
			return badInput(damageHint, "not a JSON record: %w", err)
		}
		timing.Kind = tag.Kind
	}
	switch timing.Kind {
	case kindTiming:
		if err == nil {
			err = d.addTiming(&timing)
		}
	case kindHeader:
		return badInput("keep each run in a folder of its own", "a second run starts here")
	case "":
		return badInput(damageHint, `the record has no "kind"`)
	default:
		err = d.addRecord(timing.Kind, line)
	}
	if err != nil {
		return badInput(damageHint, "%w", err)
	}
	return nil
}

func (d *decoder) decodeHeader(line []byte) error {
	// The version comes first, since a newer format may give the other keys new types.
	var version struct {
		Kind   string `json:"kind"`
		Format int    `json:"format"`
	}
	err := json.Unmarshal(line, &version)
	switch {
	case err != nil || version.Kind != kindHeader || version.Format < 1:
		return badInput(runHint, "not the header of an ape profile")
	case version.Format > Format:
		return badInput("open it with a newer ape", "the profile has format %d, and this ape reads up to format %d", version.Format, Format)
	}
	var header Header
	if err = json.Unmarshal(line, &header); err == nil {
		err = header.check()
	}
	if err != nil {
		return badInput("correct the header, or restore the file from a copy", "%w", err)
	}
	d.run = &Run{Header: header}
	return nil
}

func (d *decoder) addTiming(line *timingLine) error {
	t := line.Timing
	if err := t.check(); err != nil {
		return err
	}
	conditions, known := d.conditions[string(line.Conditions)]
	if !known && line.Conditions != nil {
		var err error
		if conditions, err = d.parseConditions(line.Conditions); err != nil {
			return err
		}
	}
	t.Conditions = conditions
	t.Pattern = Pattern(d.names.intern(string(t.Pattern)))
	t.From, t.To = d.names.intern(t.From), d.names.intern(t.To)
	if n := len(d.run.Timings); n == cap(d.run.Timings) {
		// append grows a large slice by a quarter, and so would copy a large run five times over.
		d.run.Timings = slices.Grow(d.run.Timings, n)
	}
	d.run.Timings = append(d.run.Timings, t)
	return nil
}

func (d *decoder) parseConditions(text []byte) (*Conditions, error) {
	var conditions *Conditions
	if err := json.Unmarshal(text, &conditions); err != nil {
		return nil, err
	}
	d.conditions[string(text)] = conditions
	return conditions, nil
}

func (d *decoder) addRecord(kind string, line []byte) error {
	k, known := kindNamed(kind)
	if !known {
		return nil
	}
	record, err := k.decode(line)
	if err == nil {
		err = check(record)
	}
	if err == nil {
		d.run.Add(record)
	}
	return err
}
