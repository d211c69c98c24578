package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/hold"
	"ape/internal/payload"
	"ape/internal/testing/fakecuda"
	"ape/profile"
)

// soakVariable makes TestSoakProcess soak a GPU, since a process can load only one driver.
const soakVariable = "APE_TEST_GPU_SOAK"

type soakRequest struct {
	GPU   profile.GPU
	Cycle time.Duration
	// Intervals each last until both loads have a rate, and for at least a cycle.
	Intervals int
}

func TestSoakProcess(t *testing.T) {
	var r soakRequest
	if json.Unmarshal([]byte(os.Getenv(soakVariable)), &r) != nil {
		t.Skip("only runs for the other tests")
	}
	ctx, stop := context.WithCancel(t.Context())
	held, closed := hold.New(r.GPU.Device(), r.Cycle, 1), make(chan struct{})
	go func() {
		Soak(ctx, r.GPU, held, printer{json.NewEncoder(os.Stderr)})
		close(closed)
	}()
	var o outcome
	for record := (profile.Soak{}); len(o.Soak) < r.Intervals && !held.State().Ended; {
		time.Sleep(r.Cycle)
		if held.Take(&record); len(record.Rates) > 0 && slices.ContainsFunc(record.Rates, func(rate profile.SoakRate) bool { return rate.Load != record.Rates[0].Load }) {
			o.Soak, record = append(o.Soak, record), profile.Soak{}
		}
	}
	stop()
	<-closed
	if err := held.State().Err; err != nil {
		o.Error, o.Wrong = err.Error(), errors.Is(err, payload.ErrWrong)
	}
	if err := json.NewEncoder(os.Stdout).Encode(o); err != nil {
		t.Fatal(err)
	}
}

func (m *machine) soak(r soakRequest) (o outcome) {
	m.Helper()
	text, err := json.Marshal(r)
	m.must(err)
	self, err := os.Executable()
	m.must(err)
	ctx, cancel := context.WithTimeout(m.Context(), m.timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, self, "-test.run", "^TestSoakProcess$")
	cmd.Env, cmd.Stderr = append(slices.Clone(m.env), soakVariable+"="+string(text)), m.Output()
	printed, err := cmd.Output()
	if err != nil {
		m.Fatalf("%v: %s", err, printed)
	}
	m.must(json.NewDecoder(strings.NewReader(string(printed))).Decode(&o))
	return o
}

func TestSoakHoldsBothLoads(t *testing.T) {
	m := anyDriver(t)
	r := soakRequest{GPU: m.list()[0], Cycle: 40 * time.Millisecond, Intervals: 3}
	if m.libraries == "" {
		r.Cycle, r.Intervals = time.Second, 8
	}
	o := m.soak(r)
	if o.Error != "" || len(o.Soak) != r.Intervals {
		t.Fatalf("%d intervals, error %q", len(o.Soak), o.Error)
	}
	var readings []profile.SoakReading
	for _, record := range o.Soak {
		t.Logf("%+v %+v", record.Rates, record.Readings)
		readings = append(readings, record.Readings...)
		for _, rate := range record.Rates {
			// No GPU is as quick as these bounds, so work that is was not waited for, or came from a cache.
			if most := map[profile.SoakLoad]float64{profile.SoakMatmul: 1e16, profile.SoakMemory: 3e13}[rate.Load]; rate.PerSecond <= 0 || rate.PerSecond > most {
				t.Errorf("%+v cannot be", rate)
			}
		}
	}
	if !slices.ContainsFunc(readings, func(r profile.SoakReading) bool {
		return r.ClockHz > 1e8 && r.ClockHz < 1e10 && r.Celsius > 0 && r.Watts > 0
	}) {
		t.Errorf("no reading has a clock, a temperature and the power: %+v", readings)
	}
}

// The stand-in's events show its set rates, as long as the work outlasts the queueing of it. A busy machine can only lower them.
func TestSoakRatesAreTheDevices(t *testing.T) {
	const flops, rate = 1e9, 5e8
	device := fakecuda.Device{BF16FLOPS: flops, CuBLASFLOPS: flops, MemoryRate: rate}
	old := device
	old.NoBF16 = true
	m := standIn(t, fakecuda.Config{Devices: []fakecuda.Device{device, old}, CuBLAS: true})
	for i, arithmetic := range []string{"bf16", "float32"} {
		best := map[profile.SoakLoad]float64{}
		for _, record := range m.soak(soakRequest{GPU: m.list()[i], Cycle: 150 * time.Millisecond, Intervals: 3}).Soak {
			for _, r := range record.Rates {
				if best[r.Load] = max(best[r.Load], r.PerSecond); r.Load == profile.SoakMatmul && !strings.Contains(r.Method, arithmetic) {
					t.Errorf("gpu%d used %s", i, r.Method)
				}
			}
		}
		for load, want := range map[profile.SoakLoad]float64{profile.SoakMatmul: flops, profile.SoakMemory: rate} {
			if got := best[load] / want; got > 1.05 || math.Abs(got-1) > 0.4 {
				t.Errorf("gpu%d: %s ran at %.3f of the set rate", i, load, got)
			}
		}
	}
}

func TestSoakFindsAWrongResultThatBeginsLate(t *testing.T) {
	const onset = 700 * time.Millisecond
	m := standIn(t, fakecuda.Config{CuBLAS: true, Devices: []fakecuda.Device{
		{Fault: fakecuda.WrongBF16, Onset: onset, BF16FLOPS: 1e9}, {Fault: fakecuda.WrongMemory, Onset: onset, BF16FLOPS: 1e9},
	}})
	for i, load := range []profile.SoakLoad{profile.SoakMatmul, profile.SoakMemory} {
		if o := m.soak(soakRequest{GPU: m.list()[i], Cycle: 100 * time.Millisecond, Intervals: 100}); !o.Wrong || !strings.Contains(o.Error, string(load)) {
			t.Errorf("%s: error %q after %d intervals", load, o.Error, len(o.Soak))
		}
	}
}
