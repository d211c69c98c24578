package sample

import (
	"time"

	"ape/profile"
)

// Sink takes the results of a probe that runs in a process of its own.
type Sink interface {
	// Record hands on a result as soon as it is known, so that a later crash does not lose it.
	Record(profile.Record)
	// Expect comes before any work that may take over a second. A probe that stays silent
	// for much longer than it announced is taken to hang.
	Expect(time.Duration)
}
