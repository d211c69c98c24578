//go:build linux

package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// setupScript means the same in sh and csh. The user's command comes in a variable, so it needs no quoting.
const setupScript = `eval "$APE_SETUP" && exec /usr/bin/env -0 > "$APE_SETUP_RESULT"` + "\nexit 1\n"

var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// setUp runs the user's command as a login would, and takes on the environment that it leaves.
// It writes the changes down for ranks that srun starts, which are no children of the agent.
func (a *agent) setUp(command string) error {
	var script strings.Builder
	if command != "" {
		environ, err := a.environAfter(command)
		if err != nil {
			return err
		}
		kept := map[string]bool{}
		for setting := range strings.SplitSeq(environ, "\x00") {
			name, value, _ := strings.Cut(setting, "=")
			kept[name] = true
			if name == "" || strings.HasPrefix(name, "APE_SETUP") || os.Getenv(name) == value {
				continue
			}
			_ = os.Setenv(name, value)
			if plainName.MatchString(name) {
				fmt.Fprintf(&script, "export %s='%s'\n", name, strings.ReplaceAll(value, "'", `'\''`))
			}
		}
		for _, setting := range os.Environ() {
			if name, _, _ := strings.Cut(setting, "="); !kept[name] && plainName.MatchString(name) {
				_ = os.Unsetenv(name)
				fmt.Fprintf(&script, "unset %s\n", name)
			}
		}
	}
	_ = os.WriteFile(a.scratch.settings(), []byte(script.String()), 0o600) // if the disk is full, those ranks say so
	return nil
}

func (a *agent) environAfter(command string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*a.hello.Timeout)
	defer cancel()
	result := filepath.Join(string(a.scratch), "environment")
	// Only a login shell defines `module`, and csh takes no other option with -l.
	run := exec.CommandContext(ctx, loginShell(), "-l")
	run.Stdin = strings.NewReader(setupScript)
	run.Env = append(os.Environ(), "APE_SETUP="+command, "APE_SETUP_RESULT="+result)
	exit := <-startCommand(run)
	environ, err := os.ReadFile(result)
	if exit.Error != "" {
		err = errors.New(exit.Error)
	}
	if err != nil {
		return "", fmt.Errorf("--setup failed (%w): %s\nhint: try the command in a login shell on the host", cmp.Or(ctx.Err(), err), strings.Join(strings.Fields(exit.Output), " "))
	}
	return string(environ), nil
}
