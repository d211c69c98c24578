package cuda

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// NCCL is the loaded library.
type NCCL struct {
	lib *library
	// log has no name, so that nothing is left of it however the process ends.
	log *os.File
	// initRank takes the id by value, which a plain call cannot pass.
	initRank func(communicator *uintptr, ranks int32, id ncclID, rank int32) Code
}

type ncclID struct{ words [ncclIDBytes / 8]uint64 }

func (id *ncclID) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(id)), ncclIDBytes) }

// OpenNCCL loads NCCL, for the rest of the process's life. The error wraps ErrNoLibrary if the host has none.
var OpenNCCL = sync.OnceValues(func() (*NCCL, error) {
	lib, err := loadAnywhere(NCCLFile, NCCLSymbols, NCCLOptionalSymbols...)
	if err != nil {
		return nil, err
	}
	n := &NCCL{lib: lib}
	lib.explain = n.explain
	purego.RegisterFunc(&n.initRank, lib.symbol("ncclCommInitRank"))
	n.captureLog()
	// Before 2.9 each launch would wait for all of the process's ranks, of which some rest.
	_ = os.Setenv("NCCL_LAUNCH_MODE", "PARALLEL")
	return n, nil
})

// captureLog keeps NCCL's log, which alone tells what network it chose. Without it that stays unknown.
func (n *NCCL) captureLog() {
	log, err := os.CreateTemp("", "ape-nccl")
	if err != nil {
		return
	}
	_ = os.Remove(log.Name())
	n.log = log
	_ = os.Setenv("NCCL_DEBUG", "INFO")
	_ = os.Setenv("NCCL_DEBUG_SUBSYS", "INIT")
	_ = os.Setenv("NCCL_DEBUG_FILE", n.logPath())
}

func (n *NCCL) logPath() string { return fmt.Sprintf("/proc/self/fd/%d", n.log.Fd()) }

var usingNetwork = regexp.MustCompile(`NCCL INFO Using network (.+)`)

// Network is NCCL's name for what it has chosen to reach other hosts, such as "IB". It is empty until a rank has joined.
func (n *NCCL) Network() string {
	if n.log == nil {
		return ""
	}
	text, _ := os.ReadFile(n.logPath())
	if match := usingNetwork.FindSubmatch(text); match != nil {
		return strings.TrimSpace(string(match[1]))
	}
	return ""
}

// explain adds NCCL's last warning, since its codes say little.
func (n *NCCL) explain(code Code) string {
	text := n.lib.message("ncclGetErrorString", uintptr(code))
	if warning := n.lib.message("ncclGetLastError", 0); warning != "" {
		text += ": " + warning
	}
	return text
}

// message makes a call that returns a C string, if the library has it.
func (l *library) message(name string, argument uintptr) string {
	if l.symbol(name) == 0 {
		return ""
	}
	var call func(uintptr) *byte
	purego.RegisterFunc(&call, l.symbol(name))
	return strings.TrimSpace(unix.BytePtrToString(call(argument)))
}

// Name is such as "NCCL 2.28.9".
func (n *NCCL) Name() string {
	var v int32
	if n.lib.call("ncclGetVersion", uintptr(unsafe.Pointer(&v))) != nil {
		return "NCCL"
	}
	if v < 10000 { // up to 2.8 the major version counted in thousands
		return fmt.Sprintf("NCCL %d.%d.%d", v/1000, v%1000/100, v%100)
	}
	return fmt.Sprintf("NCCL %d.%d.%d", v/10000, v%10000/100, v%100)
}

// NewID names a new communicator. Its ranks meet through this process, which must live until all have joined.
func (n *NCCL) NewID() ([]byte, error) {
	id := new(ncclID)
	return id.bytes(), n.lib.call("ncclGetUniqueId", uintptr(unsafe.Pointer(id)))
}

// Join makes the current context one rank of a communicator, whose work goes to the context's stream. It returns when
// all ranks have joined. Allocate first: that may wait for other devices, and so for ever once a collective waits for this one.
func (n *NCCL) Join(c *Context, id []byte, rank, ranks int) (*Communicator, error) {
	var value ncclID
	copy(value.bytes(), id)
	comm := &Communicator{Rank: rank, Ranks: ranks, lib: n.lib, stream: c.stream}
	return comm, n.lib.failure("ncclCommInitRank", n.initRank(&comm.handle, int32(ranks), value, int32(rank)))
}
