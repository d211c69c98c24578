package gpu

import (
	"fmt"

	"ape/internal/sample"
	"ape/profile"
)

func hostCopies(d *device, task Task, sink sample.Sink) error {
	room, err := d.room(hostBuffers)
	if err != nil {
		return err
	}
	sizes := sizesThatFit(task.Sizes, room, d.gpu.Host, "copies on "+d.gpu.Device(), sink)
	if len(sizes) == 0 {
		return nil
	}
	memories := []profile.Memory{profile.Pinned, profile.Pageable}
	if task.PinnedOnly {
		memories = memories[:1]
	}
	for _, memory := range memories {
		if err := sweepMemory(d, memory, sizes, sink); err != nil {
			return err
		}
	}
	sink.Expect(worstCase(2*minBatch, largestDefault))
	gpu := d.gpu
	if gpu.Link, err = linkUnderLoad(d, min(room, largestDefault)); err != nil {
		return err
	}
	sink.Record(gpu)
	return nil
}

func sweepMemory(d *device, memory profile.Memory, sizes []int64, sink sample.Sink) error {
	defer d.Scope()()
	largest := sizes[len(sizes)-1]
	sink.Expect(worstCase(hostBuffers, largest))
	b, err := newBuffers(d, memory, largest)
	if err != nil {
		return err
	}
	for _, r := range b.routes() {
		if err := r.sweep(sizes, sink); err != nil {
			return err
		}
	}
	return nil
}

// linkUnderLoad reads the link while copies are in flight, since an idle GPU lowers its generation.
func linkUnderLoad(d *device, size int64) (link profile.PCIeLink, err error) {
	b, err := newBuffers(d, profile.Pinned, size)
	if err != nil {
		return link, err
	}
	in := b.routes()[0]
	if err := in.warmUp(size); err != nil {
		return link, err
	}
	_, err = d.TimeOnDevice(in.copy(size), minBatch, func() { link = pciDevice(d.gpu.BusID).link("current") })
	return link, err
}

func peerCopies(sender *device, to profile.GPU, asked []int64, sink sample.Sink) error {
	sink.Expect(coldStartTime)
	receiver, err := openDevice(to)
	if err != nil {
		return fmt.Errorf("%s: %w", to.Device(), err)
	}
	defer receiver.Close()
	room, memory, err := enablePeerAccess(sender, receiver)
	if err != nil {
		return err
	}
	sizes := sizesThatFit(asked, room, to.Host, fmt.Sprintf("copies from %s to %s", sender.gpu.Device(), to.Device()), sink)
	if len(sizes) == 0 {
		return nil
	}
	largest := sizes[len(sizes)-1]
	sink.Expect(worstCase(2*hostBuffers, largest))
	var ends [2]*buffers
	for i, d := range []*device{sender, receiver} {
		if err := d.MakeCurrent(); err != nil {
			return err
		}
		if ends[i], err = newBuffers(d, profile.Pinned, largest); err != nil {
			return fmt.Errorf("%s: %w", d.gpu.Device(), err)
		}
	}
	return peerRoute(ends[0], ends[1], memory).sweep(sizes, sink)
}

// enablePeerAccess lets two devices reach each other if they can. Without that the driver copies through the host.
func enablePeerAccess(a, b *device) (room int64, memory profile.Memory, err error) {
	memory = profile.Peer
	var rooms [2]int64
	for i, pair := range [][2]*device{{a, b}, {b, a}} {
		direct, err := pair[0].Reach(pair[1].Context)
		if err != nil {
			return 0, "", err
		}
		if !direct {
			memory = profile.Staged
		}
		if rooms[i], err = pair[0].room(2 * hostBuffers); err != nil {
			return 0, "", err
		}
	}
	return min(rooms[0], rooms[1]), memory, nil
}
