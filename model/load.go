package model

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"ape/internal/textfile"
	"ape/profile"
)

const (
	// FileName is the name of a model inside a run's folder.
	FileName = "model.json"
	// maxFileBytes is several times the model of all pairs of 1,024 hosts.
	maxFileBytes = 1 << 30
	// peekBytes holds the header of a profile.
	peekBytes = 1 << 20

	notAModelHint = "give the folder that `ape run` or `ape import` wrote, or its model.json or profile.jsonl; any other file needs `ape import` first"
	rebuildHint   = "copy it again, or rebuild it with `ape report` on the run's folder"
)

// Load returns the model of a run's folder: built from its profile.jsonl, or if it has none, read from its model.json.
// It also takes the path of either file, under any name. A fault in the file is a *profile.InputError.
func Load(dir string) (*Model, error) {
	path := dir
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		path = filepath.Join(dir, FileName)
		if _, err := os.Lstat(filepath.Join(dir, profile.FileName)); !errors.Is(err, fs.ErrNotExist) {
			path = filepath.Join(dir, profile.FileName)
		} else if _, err := os.Lstat(path); err != nil {
			return nil, &profile.InputError{File: dir, Err: fmt.Errorf("the folder has neither %s nor %s", profile.FileName, FileName), Hint: notAModelHint}
		}
	}
	m, err := loadFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = &profile.InputError{Err: pathErr.Err, Hint: notAModelHint}
	}
	if input, ok := errors.AsType[*profile.InputError](err); ok {
		input.File = path
	}
	return m, err
}

// loadFile reads the file only once, since it may be a pipe.
func loadFile(path string) (*Model, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text := bufio.NewReaderSize(textfile.Decode(file), peekBytes)
	start, _ := text.Peek(peekBytes) // a shorter file is no fault, and any other comes up again
	if filepath.Ext(path) != filepath.Ext(profile.FileName) && !beginsProfile(start) {
		if !bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
			return nil, notAModel()
		}
		return read(text)
	}
	run, err := profile.Read(text)
	if err != nil {
		return nil, err
	}
	return Build(run), nil
}

// beginsProfile looks for the header's kind among the first keys. A model has no key of that name at its top.
func beginsProfile(start []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(start))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return false
	}
	for {
		var value json.RawMessage
		key, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return false
		}
		if key == "kind" {
			return string(value) == `"header"`
		}
	}
}

func notAModel() error {
	return &profile.InputError{Err: errors.New("neither a model nor a profile of ape"), Hint: notAModelHint}
}

func read(r io.Reader) (*Model, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, &profile.InputError{Err: fmt.Errorf("%w of %d GiB", textfile.ErrTooLarge, maxFileBytes>>30), Hint: "give the run's folder with its " + profile.FileName}
	}
	m := &Model{}
	err = m.UnmarshalJSON(text)
	damaged := func(offset int64, err error) error {
		line := 0
		if offset > 0 {
			line = 1 + bytes.Count(text[:min(int(offset), len(text))-1], []byte("\n"))
		}
		return &profile.InputError{Line: line, Err: fmt.Errorf("the model is damaged: %w", err), Hint: rebuildHint}
	}
	syntaxErr, isBroken := errors.AsType[*json.SyntaxError](err)
	typeErr, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case isBroken && syntaxErr.Offset >= int64(len(text)):
		return nil, damaged(syntaxErr.Offset, errors.New("the file is cut short"))
	case isBroken:
		return nil, damaged(syntaxErr.Offset, err)
	case m.Format > format: // before any other fault, since a newer format may give keys new types
		return nil, &profile.InputError{Err: fmt.Errorf("the model has format %d, and this ape reads up to format %d", m.Format, format), Hint: "open it with a newer ape"}
	case m.Format < 1 && m.Estimates.Hosts == nil:
		return nil, notAModel()
	case isMistyped:
		return nil, damaged(typeErr.Offset, fmt.Errorf("a value of the wrong type: %.40s", typeErr.Value))
	case err != nil:
		return nil, damaged(0, err)
	}
	if err := m.check(); err != nil {
		return nil, damaged(0, err)
	}
	m.upgrade()
	return m, nil
}

// upgrade fills in what the first release did not write.
func (m *Model) upgrade() {
	if m.Outcome != "" {
		return
	}
	for i, f := range m.Findings {
		if f.Part == "" && (f.Kind == FailedLink || f.Kind == SlowLink || f.Kind == WrongBytes) {
			m.Findings[i].Part = PartLink
		}
	}
	m.Missing = append(m.Missing, "This model.json is from an earlier ape, and does not say what the run left open. Rebuild it with `ape report`.")
	m.Outcome = m.Verdict().Outcome
}
