package hostlist

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"ape/internal/transcript"
	"ape/profile"
)

// FromProgram runs a program, with no shell and no arguments, and reads what it prints as a host file.
// A bare name means the file in this folder if there is one.
func FromProgram(ctx context.Context, program string) ([]profile.Host, error) {
	path := program
	if _, err := os.Stat(program); err == nil {
		path, _ = filepath.Abs(program)
	}
	command := exec.CommandContext(ctx, path)
	complaint := new(transcript.Head)
	command.Stderr, command.WaitDelay = complaint, time.Second
	printed, err := command.Output()
	if err != nil {
		return nil, bad("give an executable that prints one HOST:SLOTS on each line", "%s: %v %s", program, err, complaint)
	}
	l := list{index: map[string]int{}}
	if err := l.addFile("-", "the output of "+program, bytes.NewReader(printed)); err != nil {
		return nil, err
	}
	return l.hosts, nil
}
