//go:build linux

package blas

import (
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// library is the code that multiplies.
type library struct {
	name    string
	threads int
	// sgemm is the address of Fortran's sgemm_, which unlike CBLAS every build has. It is 0 for gonum.
	sgemm uintptr
}

func (l library) String() string {
	if l.threads == 1 {
		return l.name + ", 1 thread"
	}
	return fmt.Sprintf("%s, %d threads", l.name, l.threads)
}

type vendor struct {
	files    []string
	describe func(*symbols) (name string, threads int)
}

var (
	mkl = vendor{[]string{"libmkl_rt.so", "libmkl_rt.so.3", "libmkl_rt.so.2", "libmkl_rt.so.1"}, describeMKL}
	// On Red Hat the plain names are the builds without threads, so they come last.
	openBLAS = vendor{[]string{"libopenblasp.so.0", "libopenblaso.so.0", "libopenblas.so.0"}, describeOpenBLAS}
	blis     = vendor{[]string{"libblis-mt.so.5", "libblis-mt.so.4", "libblis.so.5", "libblis.so.4", "libblis.so.3"}, describeBLIS}

	// vendors starts with MKL, which is on the library path only if someone chose it.
	vendors = []vendor{mkl, openBLAS, blis}
)

// find loads the first library that the dynamic linker has, and falls back to gonum.
func find(vendors []vendor) library {
	for _, v := range vendors {
		for _, file := range v.files {
			handle, err := purego.Dlopen(file, purego.RTLD_NOW|purego.RTLD_LOCAL)
			if err != nil {
				continue
			}
			s := symbols{handle: handle}
			lib := library{sgemm: s.address("sgemm_")}
			lib.name, lib.threads = v.describe(&s)
			if !s.missing {
				return lib
			}
		}
	}
	return library{name: gonumName(), threads: runtime.GOMAXPROCS(0)}
}

func gonumName() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "gonum.org/v1/gonum" {
				return "gonum " + strings.TrimPrefix(module.Version, "v")
			}
		}
	}
	return "gonum"
}

// symbols looks functions up in one library, and remembers if any was missing.
type symbols struct {
	handle  uintptr
	missing bool
}

func (s *symbols) address(name string) uintptr {
	address, err := purego.Dlsym(s.handle, name)
	s.missing = s.missing || err != nil
	return address
}

// call makes a call without arguments. It gives zero once a symbol is missing.
func call[T string | int32](s *symbols, name string) (result T) {
	if address := s.address(name); !s.missing {
		var fn func() T
		purego.RegisterFunc(&fn, address)
		result = fn()
	}
	return result
}

var versionPattern = regexp.MustCompile(`\d+(\.\d+)+`)

// named joins a vendor's name and the first version in text.
func named(vendor, text string) string {
	return strings.TrimSpace(vendor + " " + versionPattern.FindString(text))
}

// describeOpenBLAS names the kernels too: a build that does not know the CPU picks old ones, several times slower.
func describeOpenBLAS(s *symbols) (string, int) {
	name := fmt.Sprintf("%s (%s)", named("OpenBLAS", call[string](s, "openblas_get_config")), call[string](s, "openblas_get_corename"))
	return name, int(call[int32](s, "openblas_get_num_threads"))
}

// describeBLIS counts threads as BLIS does: those set loop by loop override the total, and unset is one.
func describeBLIS(s *symbols) (string, int) {
	name := named("BLIS", call[string](s, "bli_info_get_version_str"))
	if call[int32](s, "bli_info_get_enable_threading") == 0 {
		return name, 1
	}
	threads := int32(1)
	for _, loop := range []string{"jc", "pc", "ic", "jr", "ir"} {
		threads *= max(1, call[int32](s, "bli_thread_get_"+loop+"_nt"))
	}
	if threads == 1 {
		threads = max(1, call[int32](s, "bli_thread_get_num_threads"))
	}
	return name, int(threads)
}

func describeMKL(s *symbols) (string, int) {
	text := make([]byte, 256)
	if address := s.address("MKL_Get_Version_String"); !s.missing {
		var version func(text []byte, size int32)
		purego.RegisterFunc(&version, address)
		version(text, int32(len(text)-1))
	}
	return named("MKL", unix.ByteSliceToString(text)), int(call[int32](s, "MKL_Get_Max_Threads"))
}
