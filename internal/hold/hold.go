// Package hold keeps a device at work for a soak, and counts what it does. The same code serves GPUs and the CPU.
package hold

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"ape/profile"
)

// Load is one kind of work on a device.
type Load struct {
	Name   profile.SoakLoad
	Method string
	// Step does a piece of the work and checks its result. It may size that piece to a Turn.
	Step func() (Work, error)
}

// Work is an amount of operations or bytes, and the time that it took without its check.
type Work struct {
	Amount float64
	// Lost is the part of Took that went on waiting for a core.
	Took, Lost time.Duration
}

// Turn is a load's part of a cycle. Products get the most, since they draw the most power.
func Turn(load profile.SoakLoad, cycle time.Duration) time.Duration {
	if load == profile.SoakMatmul {
		return cycle * 3 / 4
	}
	return cycle / 4
}

// Vitals is what a device's sensors say at one moment. A field that is zero could not be read.
type Vitals struct {
	ClockHz, Celsius, Watts float64
	Throttled               []string
}

// Device is one device under load. One goroutine works, one may watch its sensors, and any may ask how it goes.
type Device struct {
	Name string
	// Cycle is the time in which each load has a turn. Duty is the share of the time to work, above 0 and up to 1.
	Cycle time.Duration
	Duty  float64

	mu     sync.Mutex
	loads  []Load
	work   []Work
	vitals []Vitals
	state  State
}

// State is how far a Device has come.
type State struct {
	// Working is set once its loads are ready, and Ended when it has stopped, with Err unless it was asked to.
	Working, Ended bool
	Err            error
	// Since is when it ended, or else when it began the step that it is at. It lies ahead during a rest.
	Since time.Time
	// LongestStep so far includes the check.
	LongestStep time.Duration
}

// New returns a device that is being made ready.
func New(name string, cycle time.Duration, duty float64) *Device {
	return &Device{Name: name, Cycle: cycle, Duty: duty, state: State{Since: time.Now()}}
}

func (d *Device) locked(do func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do()
}

// State may be called while the device hangs.
func (d *Device) State() (s State) {
	d.locked(func() { s = d.state })
	return s
}

// End says that the device has stopped, or could not start. Only the first call counts.
func (d *Device) End(err error) {
	d.locked(func() {
		if !d.state.Ended {
			d.state.Ended, d.state.Err, d.state.Since = true, err, time.Now()
		}
	})
}

// Work gives the loads their turns until ctx ends or one fails, and then calls End.
func (d *Device) Work(ctx context.Context, loads []Load) {
	d.locked(func() {
		d.loads, d.work = loads, make([]Work, len(loads))
		d.state.Working, d.state.Since = true, time.Now()
	})
	for i := 0; len(loads) > 0 && ctx.Err() == nil; i = (i + 1) % len(loads) {
		for end := time.Now().Add(Turn(loads[i].Name, d.Cycle) * 3 / 4); ctx.Err() == nil; {
			if err := d.step(ctx, i); err != nil {
				d.End(fmt.Errorf("%s: %w", loads[i].Name, err))
				return
			}
			if time.Now().After(end) { // with most of the turn gone, another step would overrun it
				break
			}
		}
	}
	d.End(nil)
}

func (d *Device) step(ctx context.Context, load int) error {
	began := time.Now()
	work, err := d.loads[load].Step()
	if err != nil {
		return err
	}
	took := time.Since(began)
	rest := time.Duration(float64(took) * (1/d.Duty - 1))
	d.locked(func() {
		sum := &d.work[load]
		sum.Amount, sum.Took, sum.Lost = sum.Amount+work.Amount, sum.Took+work.Took, sum.Lost+min(work.Lost, work.Took)
		d.state.Since, d.state.LongestStep = time.Now().Add(rest), max(d.state.LongestStep, took)
	})
	select {
	case <-time.After(rest):
	case <-ctx.Done():
	}
	return nil
}

// Watch reads the sensors until ctx ends. Its pace is out of step with the cycle, so that it sees each load.
func (d *Device) Watch(ctx context.Context, read func() Vitals) {
	for {
		vitals := read()
		d.locked(func() { d.vitals = append(d.vitals, vitals) })
		select {
		case <-time.After(d.Cycle * 2 / 7):
		case <-ctx.Done():
			return
		}
	}
}

// Take adds to a record what the device has done since the last call.
func (d *Device) Take(record *profile.Soak) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, work := range d.work {
		if seconds := work.Took.Seconds(); seconds > 0 {
			record.Rates = append(record.Rates, profile.SoakRate{
				Device: d.Name, Load: d.loads[i].Name, Method: d.loads[i].Method, PerSecond: work.Amount / seconds, Doubt: work.Lost.Seconds() / seconds,
			})
		}
	}
	reading := profile.SoakReading{
		Device: d.Name, ClockHz: d.mean(func(v Vitals) float64 { return v.ClockHz }),
		Celsius: d.mean(func(v Vitals) float64 { return v.Celsius }), Watts: d.mean(func(v Vitals) float64 { return v.Watts }),
	}
	for _, v := range d.vitals {
		reading.Throttled = slices.Compact(slices.Sorted(slices.Values(append(reading.Throttled, v.Throttled...))))
	}
	if reading.ClockHz+reading.Celsius+reading.Watts > 0 || len(reading.Throttled) > 0 {
		record.Readings = append(record.Readings, reading)
	}
	clear(d.work)
	d.vitals = nil
}

func (d *Device) mean(of func(Vitals) float64) float64 {
	var sum, count float64
	for _, v := range d.vitals {
		if value := of(v); value > 0 {
			sum, count = sum+value, count+1
		}
	}
	return sum / max(count, 1)
}
