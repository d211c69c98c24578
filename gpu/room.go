package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"ape/internal/freemem"
	"ape/internal/sample"
	"ape/profile"
)

// largestDefault is far past the size at which a copy's time is all bandwidth.
const largestDefault = 64 << 20

// room is the largest size that fits once on the device and hostCopies times on the host.
func (d *device) room(hostCopies int) (int64, error) {
	free, _, err := d.Memory()
	hostFree, hostErr := freemem.Bytes("/")
	return min(free, hostFree/int64(hostCopies)) / 100 * freemem.UsablePercent, errors.Join(err, hostErr)
}

func describeRoom(room int64) string {
	return fmt.Sprintf("ape takes at most %d%% of the free memory of the GPU and of the host, which leaves room for %s",
		freemem.UsablePercent, humanize.IBytes(uint64(room)))
}

// sizesOrDefault is in rising order.
func sizesOrDefault(asked []int64) (sizes []int64) {
	if len(asked) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(asked)))
	}
	for size := int64(1); size <= largestDefault; size *= 2 {
		sizes = append(sizes, size)
	}
	return sizes
}

// sizesThatFit gives the sizes that can be copied, and records a notice of the others.
func sizesThatFit(asked []int64, room int64, host, what string, sink sample.Sink) (sizes []int64) {
	var large []string
	for _, size := range sizesOrDefault(asked) {
		switch {
		case size < 1:
			notice(sink, host, "%s skipped %d B: a GPU does nothing for an empty copy", what, size)
		case size > room:
			large = append(large, humanize.IBytes(uint64(size)))
		default:
			sizes = append(sizes, size)
		}
	}
	if len(large) > 0 {
		notice(sink, host, "%s skipped %s: %s", what, strings.Join(large, ", "), describeRoom(room))
	}
	return sizes
}

func notice(sink sample.Sink, host, format string, args ...any) {
	sink.Record(profile.Notice{Section: profile.SectionGPU, Host: host, Message: fmt.Sprintf(format, args...)})
}
