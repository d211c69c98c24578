package gpu

import (
	"fmt"
	"slices"
	"time"

	"ape/gpu/internal/cuda"
	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/sample"
	"ape/profile"
)

const (
	// alignment is the bytes that each rank's block is a multiple of. NCCL is slower on others.
	alignment = 16
	// The default sizes rise by sizeFactor. Eight GPUs on NVLink need the largest to reach their bandwidth.
	smallestCollective, largestCollective, sizeFactor = 4 << 10, 1 << 30, 8
	// largestLink is past the size at which one port reaches its bandwidth.
	largestLink = 128 << 20
	// slowestCall leaves out the default sizes at which one call would take longer.
	slowestCall = 250 * time.Millisecond
	// maxNCCLBatch is the number of calls that nccl-tests times together.
	maxNCCLBatch = 20
)

// ncclSizes is in rising order.
func ncclSizes(asked []int64) (sizes []int64) {
	if len(asked) > 0 {
		return sizesOrDefault(asked)
	}
	for size := int64(smallestCollective); size <= largestCollective; size *= sizeFactor {
		sizes = append(sizes, size)
	}
	return sizes
}

// ncclRank times operations. All ranks must make the same calls, so each choice follows from figures that they have agreed on.
type ncclRank struct {
	*cuda.Communicator
	*rankBuffers
	sizes []int64
	// forced is set if the user chose the sizes.
	forced  bool
	startup time.Duration
	sink    sample.Sink
}

// sized is the time of one call.
type sized struct {
	bytes int64
	profile.Stats
}

func (r *ncclRank) measure(hosts []profile.NCCLHost, result *profile.NCCL) error {
	r.sink.Expect(r.startup)
	if err := r.fillSource(rampOf(r.Rank, r.Ranks)); err != nil {
		return err
	}
	if err := r.keepSizesThatFit(hosts[0].Name); err != nil {
		return err
	}
	for _, op := range r.operations() {
		timings, err := r.sweep(op, r.sizes)
		if err != nil {
			return fmt.Errorf("%s %w", op.name, err)
		}
		for _, t := range timings {
			result.Timings = append(result.Timings, profile.NCCLTiming{Operation: op.name, Bytes: t.bytes, Stats: t.Stats})
		}
	}
	if len(hosts) != 2 {
		return nil
	}
	return r.measureLinks(hosts, result)
}

func (r *ncclRank) keepSizesThatFit(firstHost string) error {
	tooLarge := float32(len(lists.Filter(r.sizes, func(size int64) bool { return size/alignment*alignment > r.size })))
	most, err := r.largestOfAll(tooLarge)
	if err != nil {
		return err
	}
	fit := len(r.sizes) - int(most[0])
	if r.Rank == 0 && r.forced && fit < len(r.sizes) {
		r.sink.Record(profile.Notice{Section: profile.SectionNCCL, Host: firstHost,
			Message: fmt.Sprintf("NCCL skipped the sizes from %d bytes, which need over half of a GPU's free memory", r.sizes[fit])})
	}
	r.sizes = r.sizes[:fit]
	return nil
}

// measureLinks pairs the GPUs of the same place on two hosts, which share a rail where there are rails.
func (r *ncclRank) measureLinks(hosts []profile.NCCLHost, result *profile.NCCL) error {
	sizes := lists.Filter(r.sizes, func(size int64) bool { return r.forced || size <= largestLink })
	for place := range max(len(hosts[0].GPUs), len(hosts[1].GPUs)) {
		var ranks [2]int
		var names [2]string
		for i, h := range hosts {
			slot := place % len(h.GPUs)
			ranks[i], names[i] = i*len(hosts[0].GPUs)+slot, endpoint.OfGPU(h.Name, h.GPUs[slot]).String()
		}
		for from := range 2 {
			to := 1 - from
			trips, err := r.sweep(r.roundTrip(ranks[from], ranks[to]), sizes)
			if err != nil {
				return fmt.Errorf("a message from %s to %s %w", names[from], names[to], err)
			}
			for _, t := range trips {
				result.Links = append(result.Links, profile.NCCLLink{From: names[from], To: names[to], Bytes: t.bytes, Stats: less(t.Stats, trips[0].Min/2)})
			}
		}
	}
	return nil
}

// less takes the reply's time off a round trip, and at most half of it.
func less(trip profile.Stats, reply float64) profile.Stats {
	for _, seconds := range []*float64{&trip.Min, &trip.Median, &trip.Low, &trip.High} {
		*seconds = max(*seconds-reply, *seconds/2)
	}
	return trip
}

// sweep begins with the least that the operation can move, which gives its latency.
func (r *ncclRank) sweep(op operation, sizes []int64) (timings []sized, err error) {
	unit := alignment * int64(op.parts)
	rounded := lists.Map(sizes, func(size int64) int64 { return max(size/unit, 1) * unit })
	for _, size := range slices.Compact(append([]int64{unit}, rounded...)) {
		guess := guessCall(timings, size)
		if guess > slowestCall && !r.forced {
			break
		}
		// NCCL connects the ranks anew when a size first takes another algorithm.
		connecting := r.startup / 2
		if op.name == profile.AllToAll {
			connecting += r.startup * time.Duration(r.Ranks/peersPerStartup)
		}
		r.sink.Expect(connecting + (minSamples+2)*guess)
		stats, err := r.timeAndCheck(op.step(size/valueBytes), size)
		if err != nil {
			return nil, fmt.Errorf("of %d bytes: %w", size, err)
		}
		timings = append(timings, sized{size, stats})
	}
	return timings, nil
}

// guessCall scales what the last size took beyond the latency. While that is mostly noise, it takes a slow link's pace.
func guessCall(timings []sized, size int64) time.Duration {
	if len(timings) == 0 {
		return 0
	}
	latency, last := timings[0].Median, timings[len(timings)-1]
	if last.Median < 2*latency && size > sizeFactor*max(last.bytes, smallestCollective) {
		return worstCase(1, size)
	}
	return time.Duration((latency + max(last.Median-latency, 0)*min(float64(size)/float64(last.bytes), float64(size)/smallestCollective)) * float64(time.Second))
}

func (r *ncclRank) timeAndCheck(s step, size int64) (profile.Stats, error) {
	if err := r.device.runAndWait(append([]cuda.Op{r.device.Clear(r.result, size)}, s.ops...)...); err != nil {
		return profile.Stats{}, err
	}
	trial, err := r.slowest(s, 1, 1)
	if err != nil {
		return profile.Stats{}, err
	}
	batch := int(min(max(2*streamTime/max(trial[0], 1), 1), maxNCCLBatch))
	samples, err := r.slowest(s, batch, minSamples)
	if err != nil {
		return profile.Stats{}, err
	}
	if err := r.check(s.count, s.blocks); err != nil {
		return profile.Stats{}, err
	}
	return summarize(samples, batch)
}

// slowest takes samples of batch calls, each by the rank that took longest.
func (r *ncclRank) slowest(s step, batch, count int) ([]time.Duration, error) {
	own := make([]float32, count)
	for i := range own {
		// No device gets past an allreduce before all have reached it, so they start together.
		if err := cuda.Do(r.AllReduce(r.control, r.control, 1, cuda.Float32, cuda.Max)); err != nil {
			return nil, err
		}
		took, err := r.device.TimeAllOnDevice(s.ops, batch)
		if err != nil {
			return nil, err
		}
		own[i] = float32(took)
	}
	all, err := r.largestOfAll(own...)
	return lists.Map(all, func(took float32) time.Duration { return time.Duration(took) }), err
}

// largestOfAll gives, for each value, the largest that any rank has in its place.
func (r *ncclRank) largestOfAll(own ...float32) ([]float32, error) {
	d, data := r.device, r.window[:len(own)*valueBytes]
	copy(floats(data), own)
	err := d.runAndWait(d.CopyIn(r.control, data), r.AllReduce(r.control, r.control, int64(len(own)), cuda.Float32, cuda.Max), d.CopyOut(data, r.control))
	return slices.Clone(floats(data)), err
}
