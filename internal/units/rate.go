package units

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"ape/internal/lazy"
)

var ratePattern = lazy.Regexp(`^(\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})\s*([kKMGT]i?)?(b|[Bb]its?|B|[Bb]ytes?)(?:/s|/sec|ps)$`)

// ParseRate reads a bandwidth such as "90Gb/s", "400 Mbit/s" or "11.5GB/s", and returns bytes per second.
// The prefix must be a capital, since whoever writes "gb/s" may mean bits or bytes.
func ParseRate(text string) (float64, error) {
	parts := ratePattern().FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not a bandwidth: write it as 90Gb/s for bits or 11.5GB/s for bytes", text)
	}
	number, _ := strconv.ParseFloat(parts[1], 64) // ratePattern admits only decimals and known prefixes
	scale, _ := humanize.ParseBytes("1" + parts[2] + "B")
	if unit := parts[3]; unit == "b" || strings.Contains(unit, "it") {
		number /= 8
	}
	return number * float64(scale), nil
}
