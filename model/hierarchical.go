package model

import (
	"fmt"
	"slices"

	"ape/internal/lists"
	"ape/model/internal/allreduce"
	"ape/profile"
)

// hierarchicalAllreduce reduces within each host, has MPI reduce between the hosts, and spreads the result within each again.
func (m *Model) hierarchicalAllreduce(hosts []profile.Host, bytes int64) (Prediction, Source, error) {
	counts, source := m.gpuCounts(), SourceMPI
	if slices.ContainsFunc(hosts, func(h profile.Host) bool { return counts[h.Name] > 0 }) {
		source = SourceCopies
	}
	unsupported := func(err error) (Prediction, Source, error) {
		return Prediction{}, "", fmt.Errorf("the run has no NCCL figures for these slots, and an estimate without them needs %w", err)
	}
	gpus := map[string][]GPU{}
	for _, g := range m.GPUs {
		gpus[g.Host] = append(gpus[g.Host], g)
	}
	var slowest Prediction
	for _, h := range hosts {
		ranks := slices.Repeat([]string{h.Name}, h.Slots)
		if source == SourceCopies {
			if ranks = timedFirst(gpus[h.Name]); len(ranks) < h.Slots {
				return unsupported(fmt.Errorf("the copies on %s: %w\nhint: run with gpu among the probes", h.Name, ErrUnmeasured))
			}
		}
		p, err := m.withinHost(h.Name, ranks[:h.Slots], bytes, len(hosts) > 1)
		if err != nil {
			return unsupported(err)
		}
		if p.Seconds >= slowest.Seconds {
			slowest = p
		}
	}
	// Each copy was timed alone, and the additions not at all.
	slowest.Low, slowest.High = slowest.Low/(1+allreduce.UntestedSpread), slowest.High*(1+allreduce.UntestedSpread)
	if len(hosts) > 1 {
		between, err := m.PredictAllreduce(namesOf(hosts), bytes)
		if err != nil {
			return unsupported(err)
		}
		slowest.add(between, 1)
	}
	return slowest, source, nil
}

// timedFirst names a host's GPUs. The others come last, so that a prediction which needs one says why it has no figures.
func timedFirst(gpus []GPU) []string {
	timed, others := lists.Filter(gpus, func(g GPU) bool { return g.Status == StatusOK }), lists.Filter(gpus, func(g GPU) bool { return g.Status != StatusOK })
	return lists.Map(append(timed, others...), GPU.Endpoint)
}

// withinHost is a ring over the ranks, each of which ends up with a shard. If the sum leaves the host, each GPU also copies its shard out and in.
func (m *Model) withinHost(host string, ranks []string, bytes int64, leaves bool) (Prediction, error) {
	n := len(ranks)
	sum, shard := Prediction{Basis: Estimated}, (bytes+int64(n)-1)/int64(n)
	addSlowest := func(times int, ends func(rank int) (from, to string)) error {
		var slowest Prediction
		for rank := range ranks {
			from, to := ends(rank)
			p, err := m.Predict(from, to, shard)
			if err != nil {
				return err
			}
			if link, ok := m.Link(from, to); ok && n > 1 && link.LoadBytesPerSecond > 0 {
				loaded := float64(shard) / link.LoadBytesPerSecond // all the host's GPUs copy at once
				p.Seconds, p.High = max(p.Seconds, loaded), max(p.High, loaded)
			}
			if p.Seconds > slowest.Seconds {
				slowest = p
			}
		}
		sum.add(slowest, float64(times))
		return nil
	}
	var err error
	if n > 1 {
		err = addSlowest(2*(n-1), func(rank int) (string, string) { return ranks[rank], ranks[(rank+1)%n] })
	}
	if err != nil || !leaves || ranks[0] == host {
		return sum, err
	}
	sum.Staged = true
	if err = addSlowest(1, func(rank int) (string, string) { return ranks[rank], host }); err == nil {
		err = addSlowest(1, func(rank int) (string, string) { return host, ranks[rank] })
	}
	return sum, err
}
