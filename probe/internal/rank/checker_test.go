//go:build linux

package rank

import (
	"slices"
	"testing"
	"time"

	"ape/internal/payload"
)

func TestCheckerFindsAWrongByteInAnyPlace(t *testing.T) {
	sent := make([]byte, 3*checkPiece+17)
	payload.Fill(sent)
	for _, offset := range []int{0, checkPiece, len(sent) - 1} {
		// With time to spare one message is enough. With none, it takes as many as there are pieces.
		for began, messages := range map[time.Duration]int{-time.Hour: 1, time.Hour: 4} {
			c := checker{began: clock() + began}
			for range messages {
				arrived := slices.Clone(sent)
				arrived[offset] ^= 4
				c.check(arrived, sent)
			}
			if c.wrong == nil || c.wrong.offset != int64(offset) {
				t.Errorf("byte %d in %d messages: %+v", offset, messages, c.wrong)
			}
		}
	}
}

func TestCheckerPassesNoMessageOnTheBytesOfTheLast(t *testing.T) {
	sent := make([]byte, 1000)
	payload.Fill(sent)
	c, slot := checker{}, slices.Clone(sent)
	if c.check(slot, sent); c.wrong != nil {
		t.Fatal(c.wrong)
	}
	if c.check(slot, sent); c.wrong == nil {
		t.Error("a message that wrote nothing passed")
	}
}
