package inventory

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// refused holds the paths of the counters that a card's firmware would not give. A restricted
// mlx5 function, as on DGX hosts, writes to the kernel's log each time that it is asked.
var refused sync.Map

func readCounter(path string) (int64, error) {
	if _, known := refused.Load(path); known {
		return 0, syscall.EINVAL
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, syscall.EINVAL) {
		refused.Store(path, true)
	}
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
}
