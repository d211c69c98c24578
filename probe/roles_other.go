//go:build !linux

package probe

import (
	"errors"

	"ape/probe/internal/wire"
)

// Role returns the work of a process that Run started, given its whole command line.
// It returns nil for any other process. A program that calls Run calls this first in main.
func Role(argv []string) func() error {
	if len(argv) == 2 && argv[1] == wire.RoleKeeper {
		return func() error {
			return errors.New("only Linux hosts can be measured\nhint: name some, as in `ape run n01 n02`")
		}
	}
	return nil
}
