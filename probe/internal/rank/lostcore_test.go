//go:build linux

package rank

import (
	"os/exec"
	"runtime"
	"testing"
	"time"

	"ape/probe/internal/corewait"
	"ape/probe/internal/inventory"
	"ape/profile"
)

func TestOnlyALossThatMattersMarksATiming(t *testing.T) {
	const ms = time.Millisecond
	before := corewait.Waits{Queued: time.Second, Stolen: time.Second, Turns: 1000}
	for name, c := range map[string]struct {
		pattern        profile.Pattern
		queued, stolen time.Duration
		turns          int64
		want           profile.Disturbance
	}{
		"many wake-ups":           {pattern: profile.Stream, queued: 20 * ms, turns: 1000},
		"one short wait":          {pattern: profile.Stream, queued: 2 * ms, turns: 1},
		"a few time slices":       {pattern: profile.Stream, queued: 9 * ms, turns: 3, want: profile.LostCore},
		"one tick of steal":       {pattern: profile.Stream, stolen: 10 * ms},
		"several":                 {pattern: profile.Stream, stolen: 30 * ms, want: profile.LostCore},
		"a few of many samples":   {pattern: profile.Transit, queued: 9 * ms, turns: 3},
		"half of all the samples": {pattern: profile.Transit, queued: 50 * ms, turns: 16, want: profile.LostCore},
	} {
		after := corewait.Waits{Queued: before.Queued + c.queued, Stolen: before.Stolen + c.stolen, Turns: before.Turns + c.turns}
		if got := disturbance(c.pattern, after.LostSince(before), 100*ms); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestAThreadThatSharesItsCoreLosesTime(t *testing.T) {
	runtime.LockOSThread() // for good, so that the bound thread ends with the test
	if corewait.OfThread(0).Turns == 0 {
		t.Skip("this kernel keeps no scheduler statistics")
	}
	bind(inventory.AllowedCPUs()[0])
	hog := exec.Command("sh", "-c", "while :; do :; done") // it inherits the core
	if err := hog.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = hog.Process.Kill()
		_ = hog.Wait()
	}()
	before, began := corewait.OfThread(0), time.Now()
	for corewait.OfThread(0).LostSince(before) < 20*time.Millisecond {
		if time.Since(began) > time.Minute {
			t.Fatalf("from %+v to %+v", before, corewait.OfThread(0))
		}
	}
}
