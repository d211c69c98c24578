//go:build linux

// Package mpi finds a host's own MPI, loads it at run time and builds its launcher's command line.
// It knows the two binary interfaces in use: Open MPI's and MPICH's.
package mpi

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// Library is a loaded libmpi.
type Library struct {
	handle uintptr
	// Version is the library's name and number, such as "Open MPI 4.1.4".
	Version string
	abi
	functions
}

// abi holds the values that mpi.h would supply at compile time.
type abi struct {
	world, byteType, errorsReturn, statusIgnore uintptr
	anySource, anyTag                           int
	opSum, opMax                                uintptr
	elements                                    [elementKinds]uintptr
	// handleSize is the size of a request: a pointer in Open MPI, an int in MPICH.
	handleSize uintptr
}

var mpichABI = abi{
	world: 0x44000000, byteType: 0x4c00010d, errorsReturn: 0x54000001, statusIgnore: 1,
	anySource: -2, anyTag: -1, handleSize: 4, opSum: 0x58000003, opMax: 0x58000001,
	elements: [...]uintptr{Uint16: 0x4c000204, Uint32: 0x4c000406, Float32: 0x4c00040a, Int64: 0x4c000809},
}

type functions struct {
	getLibraryVersion, init, finalize, commRank, commSize, commSetErrhandler, errorString uintptr
	send, recv, isend, irecv, issend, test, waitall, iprobe                               uintptr
	commSplit, commFree, barrier, allreduce, bcast, allgather, alltoall                   uintptr
}

// textSize holds any string that MPI returns: MPICH's version string may be 8192 bytes.
const textSize = 8192

// Open loads the library at path. It does not initialise MPI.
func Open(path string) (*Library, error) {
	// Open MPI's plugins expect libmpi's symbols to be global.
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_GLOBAL)
	if err != nil {
		return nil, err
	}
	lib := &Library{handle: handle, abi: mpichABI}
	var missing error
	symbol := func(name string) uintptr {
		address, err := purego.Dlsym(handle, name)
		missing = errors.Join(missing, err)
		return address
	}
	lib.functions = functions{
		getLibraryVersion: symbol("MPI_Get_library_version"), errorString: symbol("MPI_Error_string"),
		init: symbol("MPI_Init"), finalize: symbol("MPI_Finalize"),
		commRank: symbol("MPI_Comm_rank"), commSize: symbol("MPI_Comm_size"),
		commSetErrhandler: symbol("MPI_Comm_set_errhandler"),
		send:              symbol("MPI_Send"), recv: symbol("MPI_Recv"),
		isend: symbol("MPI_Isend"), irecv: symbol("MPI_Irecv"),
		issend: symbol("MPI_Issend"), test: symbol("MPI_Test"),
		waitall: symbol("MPI_Waitall"), iprobe: symbol("MPI_Iprobe"),
		commSplit: symbol("MPI_Comm_split"), commFree: symbol("MPI_Comm_free"), barrier: symbol("MPI_Barrier"),
		allreduce: symbol("MPI_Allreduce"), bcast: symbol("MPI_Bcast"),
		allgather: symbol("MPI_Allgather"), alltoall: symbol("MPI_Alltoall"),
	}
	if world, err := purego.Dlsym(handle, "ompi_mpi_comm_world"); err == nil {
		lib.abi = abi{
			world: world, byteType: symbol("ompi_mpi_byte"), errorsReturn: symbol("ompi_mpi_errors_return"),
			anySource: -1, anyTag: -1, handleSize: 8, opSum: symbol("ompi_mpi_op_sum"), opMax: symbol("ompi_mpi_op_max"),
			elements: [...]uintptr{
				Uint16: symbol("ompi_mpi_unsigned_short"), Uint32: symbol("ompi_mpi_unsigned"),
				Float32: symbol("ompi_mpi_float"), Int64: symbol("ompi_mpi_long_long_int"),
			},
		}
	}
	if missing != nil {
		return nil, missing
	}
	text, length := make([]byte, textSize+1), new(int32)
	_, _, _ = purego.SyscallN(lib.getLibraryVersion, uintptr(unsafe.Pointer(&text[0])), uintptr(unsafe.Pointer(length)))
	lib.Version = shortVersion(unix.ByteSliceToString(text))
	return lib, nil
}

var versionWords = regexp.MustCompile(`\s+Version\s*:\s*|\s+v(\d)`)

// shortVersion cuts MPI_Get_library_version's text down to a name and a number.
func shortVersion(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	line, _, _ = strings.Cut(line, ",")
	return strings.Join(strings.Fields(versionWords.ReplaceAllString(line, " $1")), " ")
}

// Init starts MPI, and returns this process's rank and the size of the world.
// All later calls must come from the same OS thread.
func (l *Library) Init() (rank, size int, err error) {
	if err := l.call("MPI_Init", l.init, 0, 0); err != nil {
		return 0, 0, err
	}
	r, n := new(int32), new(int32)
	err = errors.Join(
		l.call("MPI_Comm_set_errhandler", l.commSetErrhandler, l.world, l.errorsReturn),
		l.call("MPI_Comm_rank", l.commRank, l.world, uintptr(unsafe.Pointer(r))),
		l.call("MPI_Comm_size", l.commSize, l.world, uintptr(unsafe.Pointer(n))))
	return int(*r), int(*n), err
}

// Finalize ends MPI.
func (l *Library) Finalize() error { return l.call("MPI_Finalize", l.finalize) }

// Progress lets the library finish what it still owes its peers.
func (l *Library) Progress() error {
	found := new(int32)
	return l.call("MPI_Iprobe", l.iprobe, uintptr(l.anySource), uintptr(l.anyTag), l.world,
		uintptr(unsafe.Pointer(found)), l.statusIgnore)
}

//go:uintptrescapes
func (l *Library) call(name string, fn uintptr, args ...uintptr) error {
	code, _, _ := purego.SyscallN(fn, args...)
	if int32(code) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", name, l.Explain(int32(code)))
}

// Explain gives the library's own words for an error code.
func (l *Library) Explain(code int32) error {
	text, length := make([]byte, textSize+1), new(int32)
	_, _, _ = purego.SyscallN(l.errorString, uintptr(code), uintptr(unsafe.Pointer(&text[0])), uintptr(unsafe.Pointer(length)))
	return fmt.Errorf("%s (code %d)", unix.ByteSliceToString(text), code)
}
