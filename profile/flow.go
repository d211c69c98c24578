package profile

import (
	"errors"
	"time"
)

// Flow is one plain TCP connection between two hosts' agents. Switches choose a path by a hash of
// its addresses and ports, so flows with the same ones take the same path.
type Flow struct {
	Pattern FlowPattern `json:"pattern"`
	From    string      `json:"from"`
	To      string      `json:"to"`
	// FromPort and ToPort are the hosts' interfaces. SourcePort and DestinationPort are TCP's.
	FromPort        string `json:"from_port,omitempty"`
	ToPort          string `json:"to_port,omitempty"`
	SourcePort      int    `json:"source_port"`
	DestinationPort int    `json:"destination_port"`
	// Traced is set if Via lists the routers on the path, in order. One that did not answer is empty.
	Traced bool     `json:"traced,omitempty"`
	Via    []string `json:"via,omitempty"`
	// Sent and Lost count the packets of a paced flow.
	Sent int64 `json:"sent,omitempty"`
	Lost int64 `json:"lost,omitempty"`
	// BytesPerSecond is what the receiver got of a flow that ran flat out.
	BytesPerSecond float64 `json:"bytes_per_second,omitempty"`
	// Retest is set if the flow was chosen because others looked bad, so that it is no fair sample.
	Retest bool `json:"retest,omitempty"`
	// Round counts the rounds of flows from 1. Flows of one round ran at the same time.
	Round int       `json:"round,omitempty"`
	Time  time.Time `json:"time,omitzero"`
}

// FlowPattern is what a Flow sent.
type FlowPattern string

// The patterns of a Flow.
const (
	// Trace sends no data. It only finds the routers.
	Trace FlowPattern = "trace"
	// Paced sends single packets well below the line rate, so that a loss is not congestion.
	Paced FlowPattern = "paced"
	// Bulk runs flat out, on a path that nothing else uses.
	Bulk FlowPattern = "bulk"
	// Fill runs flat out while many others leave the sender's group too, over all of its paths.
	Fill FlowPattern = "fill"
)

func (f Flow) addTo(r *Run) { r.Flows = append(r.Flows, f) }

func (f Flow) check() error {
	switch {
	case f.Pattern == "" || f.From == "" || f.To == "":
		return errors.New("the flow lacks a pattern, a sender or a receiver")
	case f.Lost < 0 || f.Lost > f.Sent:
		return errors.New("the flow lost more packets than it sent, or fewer than none")
	case f.BytesPerSecond < 0:
		return errors.New("the flow's rate is negative")
	}
	return nil
}
