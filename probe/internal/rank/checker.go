//go:build linux

package rank

import (
	"bytes"
	"time"
)

const (
	// checkShare of a rank's time may go on checks. With more, a fast link would wait for them, and its own sag would not show.
	checkShare = 0.2
	// checkPiece is the least of each message that is checked.
	checkPiece = 64 << 10
)

// checker checks the messages of a flood as they come. A link that is too fast for that has
// a part of each checked, and the parts move on from one message to the next.
type checker struct {
	// began is on the rank's clock, and spent the time of the checks since.
	began, spent time.Duration
	// offset is where the next piece begins.
	offset int
	wrong  *wrongBytesError
}

// check wipes what it has checked, so that the next message in the same place cannot pass on those bytes.
func (c *checker) check(arrived, sent []byte) {
	start := clock()
	allowed := time.Duration(checkShare*float64(start-c.began)) - c.spent
	for checked := 0; checked < len(sent) && c.wrong == nil && (checked == 0 || clock()-start < allowed); {
		end := min(c.offset+checkPiece, len(sent))
		got, want := arrived[c.offset:end], sent[c.offset:end]
		if !bytes.Equal(got, want) {
			first := 0
			for got[first] == want[first] {
				first++
			}
			c.wrong = &wrongBytesError{int64(len(sent)), int64(c.offset + first)}
		}
		clear(got)
		checked, c.offset = checked+len(got), end%len(sent)
	}
	c.spent += clock() - start
}
