package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"ape/probe"
)

func TestMain(m *testing.M) {
	if probe.Role(os.Args) != nil { // a rank goes by another name than ape
		main()
		return
	}
	testscript.Main(m, map[string]func(){"ape": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			configs, err := filepath.Abs("../../configs")
			env.Setenv("CONFIGS", configs)
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": wantStatus, "absent": wantAbsent},
	})
}

// wantStatus is `status N PROGRAM ARGS...`: exec, with the exact exit status.
func wantStatus(ts *testscript.TestScript, _ bool, args []string) {
	got, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

// wantAbsent is `absent PATTERN...`: no file or folder matches.
func wantAbsent(ts *testscript.TestScript, _ bool, patterns []string) {
	for _, pattern := range patterns {
		found, err := fs.Glob(os.DirFS(ts.MkAbs(".")), pattern)
		ts.Check(err)
		if len(found) > 0 {
			ts.Fatalf("left behind: %v", found)
		}
	}
}
