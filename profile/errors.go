package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// ErrExists is wrapped by the error of Create or Save when the folder already holds a run.
var ErrExists = errors.New("already holds a run")

// InputError is a fault in what the user gave, as opposed to a failure of ape or the machine.
type InputError struct {
	// File is empty if the input has no name.
	File string
	// Line counts from 1. It is 0 if the fault is not on one line.
	Line int
	// Err is what is wrong, and Hint what to do about it.
	Err  error
	Hint string
}

// Error has the form "FILE:LINE: what is wrong\nhint: what to do".
func (e *InputError) Error() string {
	var b strings.Builder
	switch {
	case e.File != "" && e.Line > 0:
		fmt.Fprintf(&b, "%s:%d: ", e.File, e.Line)
	case e.File != "":
		b.WriteString(e.File + ": ")
	case e.Line > 0:
		fmt.Fprintf(&b, "line %d: ", e.Line)
	}
	fmt.Fprint(&b, e.Err)
	if e.Hint != "" {
		b.WriteString("\nhint: " + e.Hint)
	}
	return b.String()
}

// Unwrap returns Err.
func (e *InputError) Unwrap() error { return e.Err }

func badInput(hint, format string, args ...any) error {
	return &InputError{Err: fmt.Errorf(format, args...), Hint: hint}
}

// at gives an InputError the parts of its position that it still lacks.
func at(file string, line int, err error) error {
	if input, ok := errors.AsType[*InputError](err); ok {
		if input.File == "" {
			input.File = file
		}
		if input.Line == 0 {
			input.Line = line
		}
	}
	return err
}

func fileError(file string, err error, hint string) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &InputError{File: file, Err: err, Hint: hint}
}
