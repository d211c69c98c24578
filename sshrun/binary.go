package sshrun

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
)

// architectures maps what `uname -m` prints to Go's name.
var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

var elfMachines = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// builds are the binaries at hand, by architecture.
type builds struct {
	dir    string
	byArch map[string]*build
}

type build struct {
	sha256     string
	cksum      string // as cksum(1) prints it
	compressed func() []byte
}

func findBuilds(path string, warn func(string)) (*builds, error) {
	if path == "" {
		var err error
		if path, err = os.Executable(); err != nil {
			return nil, fmt.Errorf("find this executable: %w", err)
		}
	}
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("find the binary to copy: %w", err)
	}
	b := &builds{dir: filepath.Dir(path), byArch: map[string]*build{}}
	for _, candidate := range []string{path, b.sibling("amd64"), b.sibling("arm64")} {
		arch := linuxArch(candidate)
		if arch == "" || b.byArch[arch] != nil {
			continue
		}
		found, err := readBuild(candidate, warn)
		if err != nil {
			return nil, fmt.Errorf("read the binary to copy: %w", err)
		}
		b.byArch[arch] = found
	}
	return b, nil
}

func (b *builds) sibling(arch string) string { return filepath.Join(b.dir, "ape-linux-"+arch) }

// missing explains that no build suits a host.
func (b *builds) missing(system, machine string) error {
	arch := architectures[machine]
	if system != "Linux" || arch == "" {
		return fmt.Errorf("%s on %s is not supported\nhint: hosts must run Linux on x86_64 or aarch64", system, machine)
	}
	return fmt.Errorf("there is no binary for linux/%s\nhint: in ape's source folder run `CGO_ENABLED=0 GOOS=linux GOARCH=%[1]s go build -o %s ./cmd/ape`", arch, quote(b.sibling(arch)))
}

// linuxArch returns "" unless path is a binary for a supported host.
func linuxArch(path string) string {
	f, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	return elfMachines[f.Machine]
}

// readBuild keeps the file's bytes, so that a rebuild in mid-run cannot part them from their hash.
func readBuild(path string, warn func(string)) (*build, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return &build{
		sha256: fmt.Sprintf("%x", sha256.Sum256(data)),
		cksum:  cksum(data),
		compressed: sync.OnceValue(func() []byte {
			if usesCgo(bytes.NewReader(data)) {
				warn(path + " was built with cgo and may not start on hosts with an older glibc\nhint: build it with CGO_ENABLED=0")
			}
			return compress(data)
		}),
	}, nil
}

func usesCgo(file io.ReaderAt) bool {
	info, err := buildinfo.Read(file)
	return err == nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"})
}

// compress ignores errors, which only a bad level or a failing writer could cause.
func compress(data []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

// cksum is POSIX's CRC: the IEEE polynomial in the other bit order, over the data and then its length.
func cksum(data []byte) string {
	crc := ^uint32(0)
	mirrored := make([]byte, 32<<10)
	add := func(chunk []byte) {
		whole := len(chunk) &^ 7
		for i := 0; i < whole; i += 8 {
			binary.BigEndian.PutUint64(mirrored[i:], bits.Reverse64(binary.LittleEndian.Uint64(chunk[i:])))
		}
		for i, b := range chunk[whole:] {
			mirrored[whole+i] = bits.Reverse8(b)
		}
		crc = crc32.Update(crc, crc32.IEEETable, mirrored[:len(chunk)])
	}
	for chunk := range slices.Chunk(data, len(mirrored)) {
		add(chunk)
	}
	for n := len(data); n > 0; n >>= 8 {
		add([]byte{byte(n)})
	}
	return fmt.Sprintf("%d %d", bits.Reverse32(crc), len(data))
}
