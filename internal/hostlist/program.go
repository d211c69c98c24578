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
	stderr := new(transcript.Head)
	command.Stderr, command.WaitDelay = stderr, time.Second
	printed, err := command.Output()
	if err != nil {
		return nil, badInput("give an executable that prints one HOST:SLOTS on each line", "%s: %v %s", program, err, stderr)
	}
	return Load(Sources{File: "-", Stdin: bytes.NewReader(printed), stdinName: "the output of " + program})
}
