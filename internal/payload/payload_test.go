package payload

import (
	"bytes"
	"testing"
)

func TestEveryFlippedBitIsFound(t *testing.T) {
	for size := range 35 {
		buffer := make([]byte, size)
		Fill(buffer)
		if got := FirstWrong(buffer); got != -1 {
			t.Fatalf("%d good bytes are wrong at %d", size, got)
		}
		for bit := range 8 * size {
			buffer[bit/8] ^= 1 << (bit % 8)
			if got := FirstWrong(buffer); got != bit/8 {
				t.Fatalf("bit %d of %d bytes: wrong at %d", bit, size, got)
			}
			buffer[bit/8] ^= 1 << (bit % 8)
		}
	}
}

func TestLongPattern(t *testing.T) {
	const page = 4096
	buffer := make([]byte, 1<<20)
	Fill(buffer)
	if at := bytes.IndexByte(buffer, 0); at >= 0 {
		t.Errorf("byte %d is zero, so its loss would not show", at)
	}
	if at := FirstWrong(buffer[:1001]); at != -1 {
		t.Errorf("the start of a long pattern is not a short one: byte %d", at)
	}
	copy(buffer[page:2*page], buffer)
	if at := FirstWrong(buffer); at/wordSize != page/wordSize {
		t.Errorf("a misplaced page is found at %d", at)
	}
}
