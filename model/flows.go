package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model/internal/fairshare"
)

// MaxFlows is the most transfers that PredictFlows takes.
const MaxFlows = 100_000

// Transfer is so many bytes from one host to another, or between two ports of a rail.
type Transfer struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Bytes int64  `json:"bytes"`
}

// FlowTimes is the prediction for transfers that start together.
type FlowTimes struct {
	// Seconds is when the last one ends.
	Seconds float64 `json:"seconds"`
	// Flows are in the order given.
	Flows []FlowTime `json:"flows"`
	// Warnings say in sentences which capacities are unknown or estimated, where that bears on these flows.
	Warnings []string `json:"warnings"`
}

// FlowTime is one transfer among others.
type FlowTime struct {
	Transfer
	// Seconds is when it ends. AloneSeconds is what Predict gives it on an idle network.
	Seconds        float64 `json:"seconds"`
	AloneSeconds   float64 `json:"alone_seconds"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	// Basis is that of AloneSeconds, but never Measured if other flows slow this one.
	Basis Basis `json:"basis"`
	// LimitedBy is the part that held it back most, or nil if the others do not slow it.
	LimitedBy *Bottleneck `json:"limited_by"`
}

// Bottleneck is one direction of a part that flows share.
type Bottleneck struct {
	// Part is PartHost, PartDevice for a port, PartUplink, or PartLink for a pair that is slower than its ends.
	Part Part `json:"part"`
	// Name is such as "n01", "n01/mlx5_0", "G2", "G2 of rail mlx5_0" or "n01 to n02".
	Name           string    `json:"name"`
	Direction      Direction `json:"direction"`
	BytesPerSecond float64   `json:"bytes_per_second"`
	// Basis is Estimated if the capacity is taken from similar parts, or from single flows or messages.
	Basis Basis `json:"basis"`
}

// TransferError is the reason why one of the transfers cannot be predicted. Index counts from 0.
type TransferError struct {
	Index int
	Err   error
}

func (e *TransferError) Error() string { return fmt.Sprintf("transfer %d: %v", e.Index+1, e.Err) }

// Unwrap returns Err, which may wrap ErrUnknownEndpoint or ErrUnmeasured.
func (e *TransferError) Unwrap() error { return e.Err }

// PredictFlows returns the times of transfers that start together. They share each host's sending and receiving, each
// port and each uplink max-min fairly, and what one leaves when it ends goes to the others. A transfer that shares
// nothing takes what Predict says. If one cannot be predicted, the error is a *TransferError.
func (m *Model) PredictFlows(transfers []Transfer) (FlowTimes, error) {
	if len(transfers) > MaxFlows {
		return FlowTimes{}, fmt.Errorf("%s are more than the limit of %s\nhint: add up those between the same two hosts",
			words.Counted(len(transfers), "transfer"), words.Number(MaxFlows))
	}
	network := m.newFlowNetwork(transfers)
	times, flows := make([]FlowTime, len(transfers)), make([]fairshare.Flow, len(transfers))
	for i, t := range transfers {
		var err error
		if times[i], flows[i], err = network.route(t); err != nil {
			return FlowTimes{}, &TransferError{i, err}
		}
	}
	ends, peaks := fairshare.Play(lists.Map(network.channels, func(c flowChannel) float64 { return c.capacity }), flows)
	result := FlowTimes{Flows: times, Warnings: []string{}}
	for i, end := range ends {
		t := &times[i]
		if wait := waitOf(flows[i], end); wait > 0 {
			t.Seconds += wait
			if t.Basis == Measured {
				t.Basis = Estimated
			}
			if end.Channel != fairshare.Own {
				network.channels[end.Channel].limits = true
				t.LimitedBy = new(network.channels[end.Channel].Bottleneck)
			}
		}
		t.BytesPerSecond, result.Seconds = float64(t.Bytes)/t.Seconds, max(result.Seconds, t.Seconds)
	}
	if unknown := network.unknownUplinks(peaks); len(unknown) > 0 {
		result.Warnings = append(result.Warnings, "The uplink capacity of "+words.SomeOf(unknown)+
			" is unknown and taken to be no limit, so these times may be too short."+network.describeWorstCase(times, flows))
	}
	result.Warnings = append(result.Warnings, network.warnings()...)
	return result, nil
}

// waitOf is what a flow loses to the others. Only that is added to its time alone, so that its latency and its protocol
// stay as the link's own curve has them.
func waitOf(flow fairshare.Flow, end fairshare.End) float64 {
	const rounding = 1e-9
	if wait := end.Seconds - flow.Bytes/flow.Ceiling; wait > rounding*end.Seconds {
		return wait
	}
	return 0
}

// describeWorstCase plays the flows again with the lower bounds for capacities. It is empty if a shared uplink has none.
func (n *flowNetwork) describeWorstCase(times []FlowTime, flows []fairshare.Flow) string {
	if slices.ContainsFunc(n.channels, func(c flowChannel) bool { return c.BytesPerSecond == 0 && c.flows > 1 }) {
		return ""
	}
	ends, _ := fairshare.Play(lists.Map(n.channels, func(c flowChannel) float64 { return cmp.Or(c.BytesPerSecond, c.capacity) }), flows)
	var last float64
	for i, end := range ends {
		last = max(last, times[i].AloneSeconds+waitOf(flows[i], end))
	}
	return " If no uplink carries more than it was seen to, the last flow ends after " + units.Seconds(last) + "."
}

// route gives a transfer its time alone, and the channels that it passes.
func (n *flowNetwork) route(t Transfer) (FlowTime, fairshare.Flow, error) {
	if endpoint.Parse(t.From).IsGPU() || endpoint.Parse(t.To).IsGPU() {
		return FlowTime{}, fairshare.Flow{}, fmt.Errorf("%.80s to %.80s: how GPUs' transfers share their links is %w\nhint: name the GPUs' hosts, or their ports", t.From, t.To, ErrUnmeasured)
	}
	alone, err := n.Predict(t.From, t.To, t.Bytes)
	if err != nil {
		return FlowTime{}, fairshare.Flow{}, err
	}
	flow := fairshare.Flow{Bytes: float64(t.Bytes), Ceiling: math.MaxFloat64}
	if flow.Path, err = n.path(t.From, t.To); err != nil {
		return FlowTime{}, fairshare.Flow{}, err
	}
	// One message may move slower than a stream does, and then leaves room for others.
	latency, _ := n.Predict(t.From, t.To, 0)
	if moving := alone.Seconds - latency.Seconds; moving > 0 && t.Bytes > 0 {
		flow.Ceiling = flow.Bytes / moving
	}
	for _, use := range flow.Path {
		flow.Ceiling = min(flow.Ceiling, n.channels[use.Channel].capacity/use.Part)
	}
	if !(alone.Seconds > 0 && flow.Ceiling > 0) || math.IsInf(alone.Seconds+flow.Bytes/flow.Ceiling, 0) {
		err = errors.New("the model's figures give it no finite time\nhint: " + rebuildHint)
	}
	return FlowTime{Transfer: t, Seconds: alone.Seconds, AloneSeconds: alone.Seconds, Basis: alone.Basis}, flow, err
}
