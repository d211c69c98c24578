package probe

import (
	"slices"
	"sync"
	"time"

	"ape/probe/internal/plan"
	"ape/probe/internal/wire"
	"ape/profile"
)

// maxLoadTries bounds how often a round is repeated to find a pace that suits the links.
const maxLoadTries = 5

// flooder is one host in a round under load.
type flooder struct {
	join wire.Join
	// step is one of the host's two, to blame if its rank fails.
	step plan.Step
	// offset is its rank's clock less the controller's, give or take doubt.
	offset, doubt time.Duration
	reply         wire.Reply
}

// load runs a round in which all flows stream at once. It is done whole or not at all.
//
// Orders reach the hosts milliseconds apart, and on a fast link that is thousands of messages. So the
// controller reads each rank's clock, names a time to start, and counts only a window that all flows share.
func (x *executor) load(r plan.Round) (unfinished plan.Round) {
	for try := 1; ; try++ {
		number, pace := x.nextRound(), x.pace
		flooders := x.flooders(r, number, pace)
		window, late, ok := x.flood(r, flooders, pace)
		if !ok {
			return r
		}
		rates := make([]float64, len(r))
		for i, s := range r {
			rates[i] = flooders[x.hosts[s.To]].reply.Flooded.Messages * float64(pace.bytes) / window.Seconds()
		}
		x.pace = pace.next(rates, x.roundTrip(), late)
		if try < maxLoadTries && (late > 0 || !pace.serves(x.pace)) {
			continue
		}
		for i, s := range r {
			wrongBytes := flooders[x.hosts[s.To]].reply.WrongBytes
			if rates[i] > 0 && wrongBytes == "" && late <= 0 {
				x.record(profile.Timing{
					Pattern: profile.UnderLoad, From: x.hosts[s.From].Name, To: x.hosts[s.To].Name, Bytes: pace.bytes,
					Stats: profile.Stats{Count: 1, Median: float64(pace.bytes) / rates[i]},
					Time:  time.Now(), Round: number, Conditions: x.conditions(s),
				})
			}
			x.noteOutcome(s, true, true, wrongBytes)
		}
		return nil
	}
}

func (x *executor) flooders(r plan.Round, label int, pace loadPace) map[*host]*flooder {
	flooders := map[*host]*flooder{}
	of := func(index int, s plan.Step) *flooder {
		h := x.hosts[index]
		if flooders[h] == nil {
			flooders[h] = &flooder{step: s, join: wire.Join{Bytes: pace.bytes}}
			if x.job.members[h].sharesKernel {
				flooders[h].join.Pause = pace.pause
			}
		}
		return flooders[h]
	}
	for _, s := range r {
		sender, receiver := x.ends(s, label, false)
		of(s.From, s).join.To, of(s.To, s).join.From = &receiver, &sender
	}
	return flooders
}

// flood returns the length of the window, and by how much the latest rank missed its chance to settle before it.
func (x *executor) flood(r plan.Round, flooders map[*host]*flooder, pace loadPace) (window, late time.Duration, ok bool) {
	epoch := time.Now()
	if !x.onFlooders(r, flooders, 0, func(h *host, f *flooder) {
		sent := time.Since(epoch)
		if f.reply = x.job.perform(f.step, h, wire.Task{Join: &f.join}, nil); f.reply.Clock != nil {
			most, least := f.reply.Clock.Arrived-sent, f.reply.Clock.Left-time.Since(epoch)
			f.offset, f.doubt = (most+least)/2, (most-least)/2
		}
	}) {
		return 0, 0, false
	}
	var doubt time.Duration
	for _, f := range flooders {
		doubt = max(doubt, f.doubt)
	}
	start := time.Since(epoch) + pace.lead
	windowStart := start + 2*doubt + pace.settle
	until := windowStart + pace.window + 2*doubt
	if !x.onFlooders(r, flooders, until-time.Since(epoch), func(h *host, f *flooder) {
		f.reply = x.job.perform(f.step, h, wire.Task{Flood: &wire.Flood{
			Bytes: pace.bytes, Pause: f.join.Pause, Start: start + f.offset, Until: until + f.offset,
			WindowStart: windowStart + f.offset, WindowEnd: windowStart + pace.window + f.offset,
		}}, nil)
	}) {
		return 0, 0, false
	}
	for _, f := range flooders {
		late = max(late, f.reply.Flooded.Late-pace.settle/2-doubt)
	}
	return pace.window, late, true
}

// onFlooders does the work on all hosts at once. If some hang, it blames a flow that has both ends among them.
func (x *executor) onFlooders(r plan.Round, flooders map[*host]*flooder, expect time.Duration, work func(*host, *flooder)) (ok bool) {
	j := x.job
	var mu sync.Mutex
	answered := map[int]bool{}
	watchdog := time.AfterFunc(x.Timeout+wire.ExpectSlack*expect, func() {
		mu.Lock()
		defer mu.Unlock()
		i := slices.IndexFunc(r, func(s plan.Step) bool { return !answered[s.From] && !answered[s.To] })
		if i < 0 {
			i = slices.IndexFunc(r, func(s plan.Step) bool { return !answered[s.From] || !answered[s.To] })
		}
		j.trouble(&stepError{r[max(i, 0)], "the measurement hung"})
	})
	defer watchdog.Stop()
	j.begin(r...)
	var group sync.WaitGroup
	for h, f := range flooders {
		group.Go(func() {
			work(h, f)
			mu.Lock()
			defer mu.Unlock()
			answered[h.index] = true
		})
	}
	group.Wait()
	if j.healthy.Err() != nil {
		return false
	}
	j.end(r...)
	return true
}

// roundTrip is a typical empty round trip between hosts, or zero if none has been timed.
func (x *executor) roundTrip() time.Duration {
	const enough = 64
	var latencies []float64
	for _, t := range x.recorded().Timings {
		if len(latencies) == enough || t.Pattern != profile.Transit || t.Bytes != plan.LatencyBytes {
			break
		}
		latencies = append(latencies, t.Median)
	}
	if len(latencies) == 0 {
		return 0
	}
	slices.Sort(latencies)
	return time.Duration(2 * latencies[len(latencies)/2] * float64(time.Second))
}
