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

// The values of each line's "kind" key.
const (
	kindHeader     = "header"
	kindInventory  = "inventory"
	kindTiming     = "timing"
	kindCollective = "collective"
	kindLayout     = "layout"
	kindIteration  = "iteration"
	kindFailure    = "failure"
	kindGPU        = "gpu"
	kindNotice     = "notice"
	kindFinished   = "finished"
	kindResumed    = "resumed"
	kindEnd        = "end"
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
	line, err := encodeRecord(record)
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
	var ends []End
	if run.End != nil {
		ends = append(ends, *run.End)
	}
	for _, write := range []func() error{
		func() error { return writeHeader(buffer, run.Header) },
		func() error { return writeRecords(buffer, run.Resumes) }, // first, where they cancel nothing
		func() error { return writeRecords(buffer, run.Inventories) },
		func() error { return writeRecords(buffer, run.GPUs) },
		func() error { return writeTimings(buffer, run.Timings) },
		func() error { return writeRecords(buffer, run.Collectives) },
		func() error { return writeRecords(buffer, run.Layouts) },
		func() error { return writeRecords(buffer, run.Iterations) },
		func() error { return writeRecords(buffer, run.Failures) },
		func() error { return writeRecords(buffer, run.Notices) },
		func() error { return writeRecords(buffer, run.Finished) },
		func() error { return writeRecords(buffer, ends) },
	} {
		if err := write(); err != nil {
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

func writeRecords[R Record](w io.Writer, records []R) error {
	for _, record := range records {
		line, err := encodeRecord(record)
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
		Kind string `json:"kind"`
		*Timing
	}{Kind: kindTiming}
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

func encodeRecord(record Record) ([]byte, error) {
	var kind string
	switch record.(type) {
	case Inventory:
		kind = kindInventory
	case Timing:
		kind = kindTiming
	case Collective:
		kind = kindCollective
	case Layout:
		kind = kindLayout
	case Iteration:
		kind = kindIteration
	case Failure:
		kind = kindFailure
	case GPU:
		kind = kindGPU
	case Notice:
		kind = kindNotice
	case Finished:
		kind = kindFinished
	case Resumed:
		kind = kindResumed
	case End:
		kind = kindEnd
	default:
		return nil, fmt.Errorf("store record: %T is not a record value", record)
	}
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
