package gpu

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/lists"
	"ape/internal/payload"
	"ape/internal/testing/fakecuda"
	"ape/profile"
)

// ncclVariable makes the test binary one host of a communicator. It holds the task, which lacks only the id.
const ncclVariable = "APE_TEST_NCCL_TASK"

type ncclOutcome struct {
	Result profile.NCCL
	Error  string
	Wrong  bool
}

type silence struct{}

func (silence) Expect(time.Duration)  {}
func (silence) Record(profile.Record) {}

// hostNCCL prints the id if the task has none, and then the outcome.
func hostNCCL(task NCCLTask) {
	out := json.NewEncoder(os.Stdout)
	var o ncclOutcome
	var err error
	if task.ID == nil {
		task.ID, err = NewNCCLID()
		_ = out.Encode(task.ID)
	}
	if err == nil {
		o.Result, err = TimeNCCL(task, silence{})
	}
	if err != nil {
		o.Error, o.Wrong = err.Error(), errors.Is(err, payload.ErrWrong)
	}
	_ = out.Encode(o)
	os.Exit(0)
}

func init() {
	var task NCCLTask
	if json.Unmarshal([]byte(os.Getenv(ncclVariable)), &task) == nil {
		hostNCCL(task)
	}
}

// communicate runs a process for each machine. One that crashed, or hung until the time was over, has no result and no error.
func communicate(t *testing.T, sizes []int64, machines ...*machine) []ncclOutcome {
	task, lines := NCCLTask{Sizes: sizes}, make([]*json.Decoder, len(machines))
	gpus := lists.Map(machines, (*machine).list)
	for i := range machines {
		task.Hosts = append(task.Hosts, profile.NCCLHost{Name: fmt.Sprintf("n%02d", i+1), GPUs: lists.Map(gpus[i], func(g profile.GPU) int { return g.Index })})
	}
	ctx, cancel := context.WithTimeout(t.Context(), workerTimeout)
	defer cancel()
	for i, m := range machines {
		task.Host, task.GPUs = i, gpus[i]
		text, err := json.Marshal(task)
		m.must(err)
		self, err := os.Executable()
		m.must(err)
		cmd := exec.CommandContext(ctx, self)
		cmd.Env = append(slices.Clone(m.env), ncclVariable+"="+string(text))
		stdout, err := cmd.StdoutPipe()
		m.must(err)
		m.must(cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		if lines[i] = json.NewDecoder(bufio.NewReader(stdout)); i == 0 {
			m.must(lines[i].Decode(&task.ID))
		}
	}
	return lists.Map(lines, func(line *json.Decoder) (o ncclOutcome) {
		_ = line.Decode(&o)
		return o
	})
}

func withNCCL(t *testing.T, serial, gpus int, nccl fakecuda.NCCL) *machine {
	return standIn(t, fakecuda.Config{Serial: serial, Devices: make([]fakecuda.Device, gpus), NCCL: &nccl})
}

// On a real driver this uses the host's own NCCL.
func TestNCCLRunsEveryOperationOnOneHost(t *testing.T) {
	t.Parallel()
	m, sizes := anyDriver(t), []int64(nil)
	if os.Getenv("APE_TEST_REAL_GPU") != "1" {
		m, sizes = withNCCL(t, 0, 1, fakecuda.NCCL{}), []int64{windowBytes + 4096}
	}
	o := communicate(t, sizes, m)[0]
	operations := lists.GroupBy(o.Result.Timings, func(t profile.NCCLTiming) profile.Operation { return t.Operation })
	if o.Error != "" || len(operations) != 5 || !strings.HasPrefix(o.Result.Library, "NCCL 2.") || o.Result.Hosts[0].Network == "" {
		t.Fatalf("%+v", o)
	}
	t.Logf("%s, network %s", o.Result.Library, o.Result.Hosts[0].Network)
}

// A slow moment may lengthen a time, but not all of its samples alike.
func TestNCCLTimesAreThoseThatWereSet(t *testing.T) {
	t.Parallel()
	const size, ranks = 80 << 10, 5
	usual, slow := fakecuda.NCCL{}.Filled().Remote, fakecuda.Link{Latency: 100 * time.Microsecond, Rate: 10e6}
	outcomes := communicate(t, []int64{size},
		withNCCL(t, 1, 3, fakecuda.NCCL{Slow: map[int]fakecuda.Link{2: slow}}), withNCCL(t, 2, 2, fakecuda.NCCL{Network: "Socket"}))
	result := outcomes[0].Result
	if len(result.Timings) != 10 || len(result.Links) != 12 || !slices.Equal(result.Timings, outcomes[1].Result.Timings) ||
		result.Hosts[0].Network != "IB" || outcomes[1].Result.Hosts[1].Network != "Socket" {
		t.Fatalf("%+v", outcomes)
	}
	want := func(what string, got profile.Stats, seconds float64) {
		if got.Min < 0.97*seconds || got.Min > 1.03*seconds && got.High < 1.01*got.Min {
			t.Errorf("%s: %+v, want %g", what, got, seconds)
		}
	}
	carried := map[profile.Operation]int64{profile.Allreduce: 2 * size * (ranks - 1) / ranks, profile.SendRecv: size}
	for _, timing := range result.Timings {
		if bytes, ok := carried[timing.Operation]; timing.Bytes == size && ok {
			want(string(timing.Operation), timing.Stats, slow.Seconds(bytes))
		} else if timing.Bytes == size {
			want(string(timing.Operation), timing.Stats, slow.Seconds(size*(ranks-1)/ranks))
		}
	}
	for _, link := range lists.Filter(result.Links, func(l profile.NCCLLink) bool { return l.Bytes == size }) {
		set := usual
		if link.From == "n01/gpu2" || link.To == "n01/gpu2" {
			set = slow
		}
		want(link.From+" to "+link.To, link.Stats, set.Seconds(size))
	}
}

func TestNCCLFaultsEndBothHosts(t *testing.T) {
	t.Parallel()
	for fault, want := range map[fakecuda.NCCLFault][2]string{
		fakecuda.WrongSum:          {"remote peer", "allreduce of 8192 bytes"},
		fakecuda.CollectiveCrashes: {"remote peer", ""},
	} {
		o := communicate(t, []int64{8192}, withNCCL(t, 1, 2, fakecuda.NCCL{}), withNCCL(t, 2, 2, fakecuda.NCCL{Fault: fault}))
		if !strings.Contains(o[0].Error, want[0]) || !strings.Contains(o[1].Error, want[1]) || o[0].Wrong || o[1].Wrong != (fault == fakecuda.WrongSum) {
			t.Errorf("%s: %+v", fault, o)
		}
	}
}

func TestNCCLIsFoundInAPythonEnvironment(t *testing.T) {
	t.Parallel()
	m, venv := withNCCL(t, 0, 1, fakecuda.NCCL{}), filepath.Join(t.TempDir(), "env [1]")
	packages := filepath.Join(venv, "lib/python3.12/site-packages/nvidia/nccl/lib")
	m.must(os.MkdirAll(packages, 0o755))
	m.must(os.Rename(filepath.Join(m.libraries, "libnccl.so.2"), filepath.Join(packages, "libnccl.so.2")))
	m.env = append(m.env, "VIRTUAL_ENV="+venv)
	if o := communicate(t, []int64{16}, m)[0]; len(o.Result.Timings) == 0 {
		t.Errorf("%+v", o)
	}
}

func TestARampShowsAnyWrongValue(t *testing.T) {
	want, data := sumOfRamps(16384).from(77), make([]byte, 3*period*valueBytes)
	values := floats(data)
	for i := range values {
		for rank := range 16384 {
			values[i] += rampOf(rank, 16384).from(77).at(i)
		}
	}
	if wrong := want.firstWrong(data); wrong != -1 {
		t.Fatalf("value %d of a right sum is taken for wrong", wrong)
	}
	for i := range values {
		values[i]++
		if wrong := want.firstWrong(data); wrong != i {
			t.Fatalf("value %d is wrong, not %d", i, wrong)
		}
		values[i]--
	}
}
