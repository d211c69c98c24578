// Package lazy keeps work out of the binary's start. Each host starts it several times, in roles that parse nothing.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a pattern at its first use. Unicode classes and counted repeats take milliseconds.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
