package profile

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/google/renameio/v2"
)

// Writer appends to a run as results arrive. It is safe for concurrent use.
type Writer struct {
	mu   sync.Mutex
	file *os.File
	// broken is the first failed write. It may have left half a line, which must stay the last.
	broken error
}

// Create starts a run in dir, which it makes if need be. It sets the header's Format.
// If dir already holds a run, the error wraps ErrExists.
func Create(dir string, header Header) (*Writer, error) {
	path, err := prepare(dir)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, folderError(dir, err)
	}
	if err := errors.Join(claim(file), writeHeader(file, header)); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(path))
	}
	return &Writer{file: file}, nil
}

// Write appends one line. Once it returns, the record outlives the process, however that ends.
// It refuses a record that Read would refuse.
func (w *Writer) Write(record Record) error {
	name, err := kindName(record)
	if err != nil {
		return err
	}
	line, err := encodeChecked(name, record)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.broken == nil {
		_, w.broken = w.file.Write(line)
	}
	return w.broken
}

// Close flushes the run to disk. It writes no End record.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.file.Sync(), w.file.Close())
}

// Save stores a whole run in dir, as Create would. The file appears complete or not at all.
func Save(dir string, run *Run) error {
	made := missingFolders(dir)
	err := save(dir, run)
	if err != nil {
		for _, folder := range made {
			_ = os.Remove(folder) // fails, rightly, if another process has put files there
		}
	}
	return err
}

func save(dir string, run *Run) error {
	path, err := prepare(dir)
	if err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(0o666))
	if err != nil {
		return folderError(dir, err)
	}
	defer func() { _ = file.Cleanup() }()
	if err := writeRun(file, run); err != nil {
		return err
	}
	// Writing takes seconds, in which another run may have claimed the folder.
	if _, err := prepare(dir); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// missingFolders lists dir and those of its parents that do not exist, deepest first.
func missingFolders(dir string) []string {
	var missing []string
	for dir = filepath.Clean(dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
	}
	return missing
}

// prepare makes dir, and returns the path of its profile if there is none yet.
func prepare(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", folderError(dir, err)
	}
	path := filepath.Join(dir, FileName)
	if _, err := os.Lstat(path); err == nil {
		return "", folderError(dir, fs.ErrExist)
	}
	return path, nil
}

func folderError(dir string, err error) error {
	switch {
	case errors.Is(err, fs.ErrExist):
		return &InputError{File: dir, Err: ErrExists, Hint: "choose another folder, or finish that run with `ape run --resume`"}
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w\nhint: free some space, or choose another folder", err)
	}
	return fileError(dir, err, "choose a folder that you can write to")
}

func writeRun(w io.Writer, run *Run) error {
	buffer := bufio.NewWriterSize(w, 1<<16)
	if err := writeHeader(buffer, run.Header); err != nil {
		return err
	}
	for _, k := range kinds {
		if err := k.writeAll(buffer, run); err != nil {
			return err
		}
	}
	return buffer.Flush()
}

func writeHeader(w io.Writer, header Header) error {
	header.Format = Format
	if header.Hosts == nil {
		header.Hosts = []Host{}
	}
	if err := header.check(); err != nil {
		return fmt.Errorf("store header: %w", err)
	}
	line, err := encodeLine(kindHeader, header)
	if err == nil {
		_, err = w.Write(line)
	}
	return err
}

func writeRecords[R Record](w io.Writer, kind string, records []R) error {
	if timings, ok := any(records).([]Timing); ok {
		return writeTimings(w, timings)
	}
	for _, record := range records {
		line, err := encodeChecked(kind, record)
		if err != nil {
			return err
		}
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	return nil
}

// writeTimings gives the lines that writeRecords would, but makes no garbage for each of millions.
func writeTimings(w io.Writer, timings []Timing) error {
	line := struct {
		kindTag
		*Timing
	}{kindTag: kindTag{kindTiming}}
	encoder := json.NewEncoder(w)
	for i := range timings {
		line.Timing = &timings[i]
		if err := line.check(); err != nil {
			return fmt.Errorf("store %s: %w", kindTiming, err)
		}
		if err := encoder.Encode(&line); err != nil {
			return err
		}
	}
	return nil
}

func encodeChecked(kind string, record Record) ([]byte, error) {
	if err := check(record); err != nil {
		return nil, fmt.Errorf("store %s: %w", kind, err)
	}
	return encodeLine(kind, record)
}

// encodeLine puts "kind" before the keys of value, a struct that always has some.
func encodeLine(kind string, value any) ([]byte, error) {
	object, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", kind, err)
	}
	return fmt.Appendf(nil, "{\"kind\":%q,%s\n", kind, object[1:]), nil
}
