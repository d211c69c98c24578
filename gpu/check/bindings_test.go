package main

import (
	"debug/elf"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ape/gpu/internal/cuda"
	"ape/internal/testing/fakecuda"
	"ape/internal/testing/need"
)

const bindingsDir = "../internal/cuda"

var allSymbols = slices.Concat(cuda.DriverSymbols, cuda.BLASSymbols, nvmlSymbols, ncclSymbols)

var ncclSymbols = slices.Concat(cuda.NCCLSymbols, cuda.NCCLOptionalSymbols)

var nvmlSymbols = slices.Concat(cuda.NVMLSymbols, cuda.NVMLOptionalSymbols)

// unmapped are bound on purpose under another name than the headers of CUDA 12.9 choose.
var unmapped = map[string]string{
	"cuDeviceGetUuid_v2":                      "only CUDA 13 maps to it, but it tells MIG instances apart",
	"nvmlDeviceGetComputeRunningProcesses_v2": "driver 470 lacks _v3",
}

func TestSymbolsAreInNVIDIAsLibrariesAndTheStandIns(t *testing.T) {
	standIns := fakecuda.Build(t, fakecuda.Config{CuBLAS: true, NCCL: &fakecuda.NCCL{}})
	for _, library := range []struct {
		file, nvidias string
		names         []string
	}{
		{"libcuda.so.1", "lib/stubs/libcuda.so", cuda.DriverSymbols},
		{"libcublas.so.12", "lib/stubs/libcublas.so", cuda.BLASSymbols},
		{"libnvidia-ml.so.1", "lib/stubs/libnvidia-ml.so", nvmlSymbols},
		{cuda.NCCLFile, "lib/libnccl.so", ncclSymbols},
	} {
		for _, path := range []string{fakecuda.ToolkitFile(t, library.nvidias), filepath.Join(standIns, library.file)} {
			defined := definedSymbols(t, path)
			for _, name := range library.names {
				if !defined[name] {
					t.Errorf("%s lacks %s", path, name)
				}
			}
		}
	}
}

func definedSymbols(t *testing.T, path string) map[string]bool {
	file, err := elf.Open(path)
	must(t, err)
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	must(t, err)
	defined := map[string]bool{}
	for _, symbol := range symbols {
		defined[symbol.Name] = symbol.Section != elf.SHN_UNDEF
	}
	return defined
}

func TestSymbolsAreThoseThatTheHeadersChoose(t *testing.T) {
	var source strings.Builder
	for _, name := range allSymbols {
		if unmapped[name] == "" {
			plain := regexp.MustCompile(`_v\d$`).ReplaceAllString(name, "")
			fmt.Fprintf(&source, "_Static_assert(!__builtin_strcmp(EXPANDED(%s), %q), \"%s\");\n", plain, name, name)
		}
	}
	compile(t, "#define TEXT(x) #x\n#define EXPANDED(x) TEXT(x)\n"+source.String())
}

func TestConstantsMatchTheHeaders(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(bindingsDir, "*symbols.go"))
	must(t, err)
	var text []byte
	for _, path := range paths {
		part, err := os.ReadFile(path)
		must(t, err)
		text = append(text, part...)
	}
	var source strings.Builder
	for _, match := range regexp.MustCompile(`= (\d+|0x[\da-f]+) +// ([A-Z]+_\w+|n(?:vml|ccl)[A-Z]\w+)`).FindAllSubmatch(text, -1) {
		fmt.Fprintf(&source, "_Static_assert(%s == %s, \"\");\n", match[1], match[2])
	}
	if source.Len() == 0 {
		t.Fatal("found no constants")
	}
	compile(t, source.String())
}

// Each call in the bindings becomes a C call with as many arguments, for the compiler to judge.
func TestCallsPassAsManyArgumentsAsTheHeadersDeclare(t *testing.T) {
	calls := boundCalls(t)
	var source strings.Builder
	for _, name := range allSymbols {
		// This one takes a struct, and the stand-in checks what arrives of it.
		if len(calls[name]) == 0 && name != "ncclCommInitRank" {
			t.Errorf("found no call of %s", name)
		}
		for _, count := range calls[name] {
			fmt.Fprintf(&source, "%s(%s);\n", name, strings.Join(slices.Repeat([]string{"0"}, count), ", "))
		}
	}
	// Only with this macro does nvml.h declare the older versions of its calls.
	compile(t, "void calls(void) {\n"+source.String()+"}\n", "-DNVML_NO_UNVERSIONED_FUNC_DEFS")
}

// boundCalls gives the number of arguments at each place where the bindings call a symbol.
func boundCalls(t *testing.T) map[string][]int {
	// These helpers make the call themselves: the count for each symbol that they are given, in order.
	helpers := map[string][]int{"create": {2, 1}, "own": {1}, "text": {3}, "errorText": {2}, "message": {1}}
	calls := map[string][]int{}
	paths, err := filepath.Glob(filepath.Join(bindingsDir, "*.go"))
	must(t, err)
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		must(t, err)
		for node := range ast.Preorder(file) {
			method, symbols, arguments := symbolsPassed(node)
			counts := helpers[method]
			if method == "call" || method == "op" {
				counts = []int{arguments - 1}
			}
			for i := range min(len(symbols), len(counts)) {
				calls[symbols[i]] = append(calls[symbols[i]], counts[i])
			}
		}
	}
	return calls
}

// symbolsPassed describes a method call, and gives nothing for any other node.
func symbolsPassed(node ast.Node) (method string, symbols []string, arguments int) {
	call, ok := node.(*ast.CallExpr)
	if !ok {
		return "", nil, 0
	}
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		method = selector.Sel.Name
	}
	for _, argument := range call.Args {
		if literal, ok := argument.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			symbols = append(symbols, strings.Trim(literal.Value, `"`))
		}
	}
	return method, symbols, len(call.Args)
}

func compile(t *testing.T, source string, flags ...string) {
	t.Helper()
	include := filepath.Dir(fakecuda.ToolkitFile(t, "include/cuda.h"))
	cmd := exec.Command(need.Tool(t, "gcc", "apt-get install gcc libc6-dev"),
		"-fsyntax-only", "-Werror=implicit-function-declaration", "-isystem", include,
		"-include", "cuda.h", "-include", "cublas_v2.h", "-include", "nvml.h", "-include", fakecuda.ToolkitFile(t, "include/nccl.h"), "-xc", "-")
	cmd.Args = append(cmd.Args, flags...)
	cmd.Stdin = strings.NewReader(source)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestPTXAssemblesFromMaxwellToBlackwell(t *testing.T) {
	ptxas, dir := fakecuda.ToolkitFile(t, "bin/ptxas"), t.TempDir()
	source := filepath.Join(dir, "kernel.ptx")
	must(t, os.WriteFile(source, []byte(cuda.PTX), 0o644))
	for _, arch := range []string{"sm_50", "sm_90", "sm_120"} {
		if out, err := exec.Command(ptxas, "-arch", arch, "-o", filepath.Join(dir, arch), source).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", arch, err, out)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
