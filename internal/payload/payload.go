// Package payload makes the bytes that probes send, and checks the bytes that arrive.
//
// The pattern depends on the position, so a misplaced block shows. It has no zero byte,
// so a cleared buffer that was never written shows too.
package payload

import (
	"encoding/binary"
	"errors"
)

// ErrWrong is wrapped by every error about bytes that arrived changed, or a product that is wrong.
var ErrWrong = errors.New("wrong result")

const wordSize = 8

func word(index int) uint64 {
	x := uint64(index+1) * 0x9e3779b97f4a7c15
	x ^= x >> 29
	// Which bit keeps each byte from zero varies, so that no bit goes untested.
	return x | 0x0101010101010101<<(index&7)
}

func byteAt(offset int) byte { return byte(word(offset/wordSize) >> (offset % wordSize * 8)) }

// Fill writes the pattern.
func Fill(buffer []byte) {
	whole := len(buffer) / wordSize
	for i := range whole {
		binary.LittleEndian.PutUint64(buffer[i*wordSize:], word(i))
	}
	for offset := whole * wordSize; offset < len(buffer); offset++ {
		buffer[offset] = byteAt(offset)
	}
}

// FirstWrong returns the offset of the first byte that differs from the pattern, or -1.
func FirstWrong(buffer []byte) int {
	i := 0
	for i < len(buffer)/wordSize && binary.LittleEndian.Uint64(buffer[i*wordSize:]) == word(i) {
		i++
	}
	for offset := i * wordSize; offset < len(buffer); offset++ {
		if buffer[offset] != byteAt(offset) {
			return offset
		}
	}
	return -1
}
