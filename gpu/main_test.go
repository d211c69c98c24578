package gpu

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"ape/internal/kernelfs"
	"ape/internal/payload"
	"ape/internal/testing/fakecuda"
	"ape/profile"
)

const (
	// requestVariable makes the test binary a worker, since a process can load only one driver.
	requestVariable = "APE_TEST_GPU_REQUEST"
	// workerTimeout is far beyond any task here, on a real driver too.
	workerTimeout = 3 * time.Minute
)

// request without a Task is for List.
type request struct {
	Sysfs string
	Task  *Task
}

// outcome is all that a worker reported.
type outcome struct {
	profile.Run
	Error         string
	Absent, Wrong bool
	// exit is set if the worker did not end by itself.
	exit error
}

type printer struct{ *json.Encoder }

func (printer) Expect(time.Duration) {}

func (p printer) Record(record profile.Record) {
	var o outcome
	o.Add(record)
	_ = p.Encode(o)
}

func TestMain(m *testing.M) {
	var r request
	if json.Unmarshal([]byte(os.Getenv(requestVariable)), &r) != nil {
		goleak.VerifyTestMain(m)
		return
	}
	sysfs = kernelfs.Dir(r.Sysfs)
	out := printer{json.NewEncoder(os.Stdout)}
	var last outcome
	var err error
	if r.Task == nil {
		last.GPUs, err = List("n01")
	} else {
		err = Run(*r.Task, out)
	}
	err = errors.Join(err, goleak.Find())
	if err != nil {
		last.Error, last.Absent, last.Wrong = err.Error(), errors.Is(err, ErrAbsent), errors.Is(err, payload.ErrWrong)
	}
	_ = out.Encode(last)
}

// machine is a driver and a sysfs.
type machine struct {
	testing.TB
	libraries, sysfs string
	env              []string
	timeout          time.Duration
}

func standIn(t testing.TB, config fakecuda.Config) *machine {
	if os.Getenv("APE_TEST_REAL_GPU") == "1" {
		t.Skip("needs the stand-in driver")
	}
	libraries := fakecuda.Build(t, config)
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CUDA_VISIBLE_DEVICES=") })
	return &machine{t, libraries, t.TempDir(), append(env, "LD_LIBRARY_PATH="+libraries), workerTimeout}
}

// anyDriver is the host's own if APE_TEST_REAL_GPU=1.
func anyDriver(t *testing.T) *machine {
	if os.Getenv("APE_TEST_REAL_GPU") == "1" {
		return &machine{TB: t, sysfs: string(sysfs), env: os.Environ(), timeout: workerTimeout}
	}
	return standIn(t, fakecuda.Config{Devices: make([]fakecuda.Device, 2), CuBLAS: true})
}

func devices(list ...fakecuda.Device) fakecuda.Config { return fakecuda.Config{Devices: list} }

func (m *machine) try(task *Task) (all outcome) {
	m.Helper()
	text, err := json.Marshal(request{m.sysfs, task})
	m.must(err)
	self, err := os.Executable()
	m.must(err)
	ctx, cancel := context.WithTimeout(m.Context(), m.timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(slices.Clone(m.env), requestVariable+"="+string(text))
	out, exit := cmd.Output()
	for line := range bytes.Lines(out) {
		var o outcome
		m.must(json.Unmarshal(line, &o))
		o.GPUs, o.Timings = append(all.GPUs, o.GPUs...), append(all.Timings, o.Timings...)
		o.Notices = append(all.Notices, o.Notices...)
		all = o
	}
	all.exit = exit
	return all
}

func (m *machine) succeed(task *Task) outcome {
	m.Helper()
	o := m.try(task)
	if o.Error != "" || o.exit != nil {
		m.Fatalf("error %q, exit %v", o.Error, o.exit)
	}
	return o
}

func (m *machine) list() []profile.GPU   { m.Helper(); return m.succeed(nil).GPUs }
func (m *machine) run(task Task) outcome { m.Helper(); return m.succeed(&task) }

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

// write takes a folder in sysfs, and then names and contents in turn.
func (m *machine) write(dir string, files ...string) {
	dir = filepath.Join(m.sysfs, dir)
	m.must(os.MkdirAll(dir, 0o755))
	for file := range slices.Chunk(files, 2) {
		m.must(os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]+"\n"), 0o644))
	}
}

func (m *machine) plug(busID string, files ...string) {
	m.write("bus/pci/devices/"+busID, append([]string{"vendor", "0x10de", "class", "0x030200"}, files...)...)
}

// recovers wants count timings, each within 15% of its set time in one of several tries.
// Only a benchmark minds a time that is too long, since a busy machine causes those.
func (m *machine) recovers(task Task, count int, want func(profile.Timing) float64) {
	m.Helper()
	const tries, tolerance = 10, 0.15
	_, mindsSlow := m.TB.(*testing.B)
	found := make([]bool, count)
	var timings []profile.Timing
	for range tries {
		if timings = m.run(task).Timings; len(timings) != count {
			m.Fatalf("%d timings, want %d", len(timings), count)
		}
		for i, timing := range timings {
			excess := timing.Median/want(timing) - 1
			found[i] = found[i] || excess >= -tolerance && (excess <= tolerance || !mindsSlow)
		}
		if !slices.Contains(found, false) {
			return
		}
	}
	for i, t := range timings {
		if !found[i] {
			m.Errorf("%s from %s to %s, %d bytes, N = %d, %+v: %g s, want %g", t.Pattern, t.From, t.To, t.Bytes, t.N, *t.Conditions, t.Median, want(t))
		}
	}
}
