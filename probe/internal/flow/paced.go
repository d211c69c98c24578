//go:build linux

package flow

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// packetRate is what a small part of one core can send, in packets per second.
	packetRate  = 20_000
	headerBytes = 66
	// pacedBuffer holds a few dozen packets. With no more in flight, a flow overflows no switch's queue even if its path is slow.
	pacedBuffer = 32 << 10
)

// sendPaced sends single packets, and counts those that are lost. They are as large as the rate allows,
// since bit errors hit large ones more often.
func (s *sender) sendPaced() error {
	_ = s.conn.SetWriteBuffer(pacedBuffer)
	raw, err := s.conn.SyscallConn()
	if err != nil {
		return err
	}
	packet := make([]byte, max(1, min(int(s.Rate/packetRate)-headerBytes, int(tcpInfo(s.conn).Snd_mss))))
	gap := time.Duration(float64(len(packet)+headerBytes) / s.Rate * float64(time.Second))
	for sent, began := 0, time.Now(); sent < s.Packets && time.Since(began) < s.Duration && err == nil; sent++ {
		if ahead := time.Duration(sent)*gap - time.Since(began); ahead > time.Millisecond {
			time.Sleep(ahead)
		}
		// MSG_EOR keeps the kernel from joining packets. Joined ones may be lost together, and would count as many losses.
		var failed error
		err = raw.Write(func(fd uintptr) bool {
			failed = unix.Send(int(fd), packet, unix.MSG_EOR|unix.MSG_NOSIGNAL)
			return !errors.Is(failed, unix.EAGAIN)
		})
		err = errors.Join(err, failed)
	}
	var r receipt
	if err == nil {
		r, err = s.finish()
	}
	info := tcpInfo(s.conn)
	s.result.Sent, s.result.Lost = int64(info.Data_segs_out), lost(info, r.Packets)
	if errors.Is(err, os.ErrDeadlineExceeded) { // heavy loss holds a flow up, and must not hide itself by that
		return nil
	}
	return err
}

// lost counts the packets that were sent again and did not arrive twice. A late or lost acknowledgement also has a
// packet sent again. Both the receiver's count and its reports of duplicates show that, and either may be missing.
func lost(sender unix.TCPInfo, received uint32) int64 {
	return max(0, min(int64(sender.Total_retrans)-int64(sender.Dsack_dups), int64(sender.Data_segs_out)-int64(received)))
}
