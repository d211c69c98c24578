package probe

import (
	"math/bits"
	"slices"
	"time"

	"ape/probe/internal/rank"
)

// loadPace is the message size and the times of a round under load. Links differ by four orders
// of magnitude, so each round takes its pace from the rates of the one before.
type loadPace struct {
	bytes int64
	// lead is the time for the orders to reach all hosts, and settle the time for the queues to fill.
	lead, settle, window time.Duration
	// pause is the sleep between polls, for ranks that share cores.
	pause time.Duration
}

const (
	// messageTime is how long a message should take on a fast flow: long enough that the
	// few in flight bridge any pause of a rank, and short enough that queues stay small.
	messageTime                   = 1500 * time.Microsecond
	minLoadBytes, maxLoadBytes    = 8 << 10, 4 << 20
	shortestWindow, longestWindow = 30 * time.Millisecond, time.Second
	shortestSettle, shortestLead  = 8 * time.Millisecond, 3 * time.Millisecond
	// windowMessages lets a slow flow turn over all that it has in flight four times.
	windowMessages = 4 * rank.InFlight
	// pollsPerMessage is enough, since the other messages in flight keep the link busy meanwhile.
	pollsPerMessage = 4
)

var firstPace = loadPace{bytes: shortOfPowerOfTwo(64 << 10), lead: shortestLead, settle: shortestSettle, window: shortestWindow, pause: messageTime / pollsPerMessage}

// next is the pace for rounds like one that gave these rates, in which some rank started late by so much.
func (p loadPace) next(rates []float64, roundTrip, late time.Duration) loadPace {
	sorted := slices.Sorted(slices.Values(rates))
	// The very slowest flow may be a broken host's, and is not worth waiting for in every round.
	slow, fast := max(sorted[len(sorted)/4], 1), max(sorted[len(sorted)-1], 1)
	ideal := min(max(int64(fast*max(messageTime, roundTrip).Seconds()), minLoadBytes), maxLoadBytes)
	if 3*ideal < p.bytes || ideal >= 3*p.bytes {
		p.bytes = shortOfPowerOfTwo(ideal)
	}
	perMessage := func(rate float64) time.Duration {
		return time.Duration(min(float64(p.bytes)/rate, longestWindow.Seconds()) * float64(time.Second))
	}
	// Rounds differ in how crowded they are, so the times fall slowly.
	p.window = min(max(windowMessages*perMessage(slow), p.window*9/10, shortestWindow), longestWindow)
	p.settle = max(p.window/3, shortestSettle)
	p.pause = perMessage(fast) / pollsPerMessage
	if late > 0 {
		p.lead += 2 * late
	}
	return p
}

// shortOfPowerOfTwo stays below the sizes at which libraries change protocol. Just past one, a message
// needs a handshake for its last few bytes, which under load waits behind the traffic the other way.
func shortOfPowerOfTwo(bytes int64) int64 { return 1 << (bits.Len64(uint64(bytes)) - 1) * 15 / 16 }

// serves reports whether a round at this pace was near enough to the one that its rates call for.
func (p loadPace) serves(wanted loadPace) bool {
	return 2*p.window >= wanted.window && 2*p.bytes >= wanted.bytes
}
