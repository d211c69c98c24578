package main

import (
	"errors"
	"fmt"
	"io"

	"ape/internal/plain"
	"ape/internal/terminal"
	"ape/profile"
)

const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2
	exitPartial = 3
	exitProblem = 4
)

// usageError is a wrong command line or bad input.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// exitStatus ends a command that has already printed its reasons.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// explain prints why a command ended, and returns the status for it.
func explain(stderr io.Writer, err error) int {
	if err == nil {
		return exitDone
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	say(stderr, err.Error())
	_, usage := errors.AsType[usageError](err)
	if _, input := errors.AsType[*profile.InputError](err); usage || input {
		return exitUsage
	}
	return exitFailed
}

// say prints a message that may hold a host's or a file's text.
func say(stderr io.Writer, message string) {
	_, _ = fmt.Fprintln(stderr, terminal.Of(stderr).Wrap("ape: "+message))
}

// printProse is printLines for people. On a terminal it wraps sentences, but not the rows of a table, which have a gap of two spaces.
func printProse(w io.Writer, lines []string) error {
	output := terminal.Of(w)
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, output.Wrap(plain.Line(line))); err != nil {
			return err
		}
	}
	return nil
}

// printLines is for results that programs read, which may hold such text too.
func printLines(w io.Writer, lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, plain.Line(line)); err != nil {
			return err
		}
	}
	return nil
}
