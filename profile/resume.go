package profile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Resumed is the point at which a run was taken up again. What had failed is tried anew, so the failures
// before it no longer count, except for wrong bytes. Nor do its End, its notices about the whole run and transient ones.
type Resumed struct {
	Time time.Time `json:"time"`
}

// Finished says that a task on a host's devices is done, so that a resumed run need not repeat it.
type Finished struct {
	Host string `json:"host"`
	Task string `json:"task"`
}

func (f Finished) addTo(r *Run) { r.Finished = append(r.Finished, f) }

func (s Resumed) addTo(r *Run) {
	r.Resumes, r.End = append(r.Resumes, s), nil
	for _, k := range kinds {
		k.resume(r)
	}
}

// Reopen returns the run in dir and a Writer that appends to it. It cuts off a torn last line.
func Reopen(dir string) (*Run, *Writer, error) {
	path := filepath.Join(dir, FileName)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return nil, nil, fileError(path, err, runHint)
	}
	var run *Run
	if err = claim(file); err == nil {
		run, err = Read(file)
	}
	if err == nil {
		err = mendLastLine(file)
	}
	if err != nil {
		return nil, nil, errors.Join(at(path, 0, err), file.Close())
	}
	return run, &Writer{file: file}, nil
}

// claim keeps a second writer out until the file is closed or the process ends. Some file systems have no locks.
func claim(file *os.File) error {
	if errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return badInput("wait for it, or stop it first", "another ape is still writing this run")
	}
	return nil
}

// mendLastLine ends the file with the last line that Read takes.
func mendLastLine(file *os.File) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	tail := make([]byte, min(size, maxLineBytes))
	if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil {
		return err
	}
	if bytes.Contains(tail, []byte("\"\x00k\x00i\x00n\x00d")) {
		return badInput("save it as UTF-8", "the profile has been saved as UTF-16, and cannot be appended to")
	}
	last := tail[bytes.LastIndexByte(tail, '\n')+1:]
	if !json.Valid(last) {
		return file.Truncate(size - int64(len(last)))
	}
	_, err = file.WriteString("\n")
	return err
}
