package wire

import "time"

// Flow asks an agent for one TCP connection to another. The flows of one order run at the same time.
type Flow struct {
	// Index, Address and Port are the other agent's.
	Index   int
	Address string
	Port    int
	// Source is the address to send from, or empty for any. So is SourcePort if it is zero.
	Source     string
	SourcePort int
	// Trace asks for the routers on the path.
	Trace bool
	// Duration is how long to send, or zero for a trace alone. A rate leaves out its start, of length Settle, and as much of its end.
	Duration, Settle time.Duration
	// Packets, unless it is zero, asks for at most so many single packets, and not for a rate.
	Packets int
	// Rate is the bytes per second that single packets may take, or that a flow at full speed is expected to reach.
	Rate float64
}

// Flowed is the outcome of a Flow. A flow that failed has an Error and nothing else.
type Flowed struct {
	SourcePort     int
	Traced         bool
	Via            []string
	Sent, Lost     int64
	BytesPerSecond float64
	Error          string
}
