package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// importCost is what one `ape import` took and gave.
type importCost struct {
	// cpu is steadier than wall on a busy machine.
	wall, cpu           time.Duration
	peak, report, model int64
}

// BenchmarkImportScale imports all pairs of 320 and of 1,024 hosts with the real binary.
func BenchmarkImportScale(b *testing.B) {
	binary := filepath.Join(b.TempDir(), "ape")
	if output, err := exec.CommandContext(b.Context(), "go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	for _, sizes := range [][]int64{{8}, {8, 64 << 10, 4 << 20}} {
		b.Run(fmt.Sprintf("sizes=%d", len(sizes)), func(b *testing.B) {
			small, large := timeImport(b, binary, 320, sizes), timeImport(b, binary, 1024, sizes)
			ratio := large.cpu.Seconds() / small.cpu.Seconds()
			b.ReportMetric(large.wall.Seconds(), "wall-s")
			b.ReportMetric(large.cpu.Seconds(), "cpu-s")
			b.ReportMetric(ratio, "cpu-vs-320")
			b.ReportMetric(large.wall.Seconds()/small.wall.Seconds(), "wall-vs-320")
			b.ReportMetric(float64(large.peak)/(1<<20), "peak-MiB")
			b.ReportMetric(float64(large.report)/1e6, "report-MB")
			b.ReportMetric(float64(large.model)/1e6, "model-MB")
			if ratio > 15 || large.peak > 2<<30 || large.report >= 20e6 {
				b.Errorf("%.1fx the CPU time of 320 hosts, %d MiB, a report of %d bytes; want at most 15x, 2 GiB and 20 MB", ratio, large.peak>>20, large.report)
			}
		})
	}
}

func timeImport(b *testing.B, binary string, hosts int, sizes []int64) importCost {
	b.Helper()
	dir := b.TempDir()
	table, out := filepath.Join(dir, "pairs.csv"), filepath.Join(dir, "out")
	if err := writeAllPairs(table, hosts, sizes); err != nil {
		b.Fatal(err)
	}
	command := exec.CommandContext(b.Context(), binary, "import", table, "-o", out)
	start := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	state := command.ProcessState
	cost := importCost{wall: time.Since(start), cpu: state.UserTime() + state.SystemTime(), peak: state.SysUsage().(*syscall.Rusage).Maxrss}
	if runtime.GOOS != "darwin" { // which alone counts in bytes
		cost.peak <<= 10
	}
	report, reportErr := os.Stat(filepath.Join(out, "report.html"))
	model, modelErr := os.Stat(filepath.Join(out, "model.json"))
	if err := errors.Join(reportErr, modelErr); err != nil {
		b.Fatal(err)
	}
	cost.report, cost.model = report.Size(), model.Size()
	return cost
}

// writeAllPairs writes a fabric with 32 hosts to a switch and 2% of noise.
func writeAllPairs(path string, hosts int, sizes []int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	random, w := rand.New(rand.NewPCG(1, 0)), bufio.NewWriter(file)
	_, _ = w.WriteString("sender,receiver,nbytes,seconds\n") // Flush returns the first error
	for pair := range hosts * hosts {
		from, to, latency := pair/hosts, pair%hosts, 1.1e-6
		if from == to {
			continue
		}
		if from/32 != to/32 {
			latency = 1.7e-6
		}
		for _, bytes := range sizes {
			seconds := (latency + float64(bytes)/24e9) * (1 + 0.02*random.NormFloat64())
			_, _ = fmt.Fprintf(w, "n%04d,n%04d,%d,%.5g\n", from, to, bytes, seconds)
		}
	}
	return errors.Join(w.Flush(), file.Close())
}
