package slurm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync"
	"time"

	"ape/internal/transcript"
	"ape/probe/internal/tcp"
)

// rollCall learns what became of each node of a step, from the agents that dial back and from srun's output.
type rollCall struct {
	identity tcp.Identity
	listener *net.TCPListener
	// everyone is closed once each node has dialled or ended.
	everyone chan struct{}
	// srunSaid is the output that belongs to no task.
	srunSaid transcript.Head

	mu      sync.Mutex
	nodes   map[string]*node
	labels  map[string]*node
	waiting int
	partial []byte
	over    bool
}

type node struct {
	conn    *net.TCPConn
	printed transcript.Head
	// settled is set once it has dialled or ended.
	settled, absent, unreachable bool
}

func newRollCall(names []string) (r *rollCall, err error) {
	r = &rollCall{
		identity: tcp.Identity{Token: rand.Text()}, everyone: make(chan struct{}),
		nodes: map[string]*node{}, labels: map[string]*node{}, waiting: len(names),
	}
	for _, name := range names {
		r.nodes[name] = new(node)
	}
	r.listener, err = tcp.Listen(r.identity, r.admit)
	return r, err
}

func (r *rollCall) admit(conn *net.TCPConn, _ uint64) {
	name, err := readName(conn)
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := r.nodes[name]; err == nil && n != nil && !n.settled && !r.over {
		n.conn = conn
		r.settle(n)
	} else {
		_ = conn.Close()
	}
}

func (r *rollCall) settle(n *node) {
	if !n.settled {
		if n.settled, r.waiting = true, r.waiting-1; r.waiting == 0 {
			close(r.everyone)
		}
	}
}

var (
	labelled     = regexp.MustCompile(`^ *(\d+): (.*)`)
	launchFailed = regexp.MustCompile(`failed on node (\S+):`)
)

// Write takes srun's output, in which each line of a task starts with its number.
func (r *rollCall) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.partial = append(r.partial, p...)
	for {
		line, rest, whole := bytes.Cut(r.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		r.read(string(line))
		r.partial = rest
	}
}

func (r *rollCall) read(line string) {
	match := labelled.FindStringSubmatch(line)
	if match == nil {
		if failed := launchFailed.FindStringSubmatch(line); failed != nil && r.nodes[failed[1]] != nil {
			r.nodes[failed[1]].unreachable = true
		}
		_, _ = fmt.Fprintln(&r.srunSaid, line)
		return
	}
	label, text := match[1], match[2]
	name, introduces := strings.CutPrefix(text, "ape-node ")
	switch n := r.labels[label]; {
	case introduces && r.nodes[name] != nil:
		r.labels[label] = r.nodes[name]
	case n == nil:
		_, _ = fmt.Fprintln(&r.srunSaid, text)
	case text == "ape-absent":
		n.absent = true
	case text == "ape-ended":
		r.settle(n)
	default:
		_, _ = fmt.Fprintln(&n.printed, text)
	}
}

// await reports whether every node was heard from.
func (r *rollCall) await(ctx context.Context, step *Step, patience time.Duration) bool {
	select {
	case <-r.everyone:
	case <-step.ended:
	case <-ctx.Done():
	case <-time.After(patience):
	}
	_ = r.listener.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.over = true
	return r.waiting == 0
}

func (r *rollCall) handOver(a *Agents) (absent []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, n := range r.nodes {
		switch {
		case n.conn != nil:
			a.streams[name] = &Stream{n.conn, &n.printed}
		case n.absent:
			absent = append(absent, name)
		default:
			a.failures[name] = cmp.Or(n.printed.String(), "it ended with no message")
		}
	}
	return absent
}

// abandon ends a step that went wrong. It blames the nodes that srun names, or else those that were not heard from.
func (r *rollCall) abandon(step *Step, patience time.Duration) (culprits []string, why string) {
	var silent []string
	r.mu.Lock()
	said := r.srunSaid.String()
	for name, n := range r.nodes {
		if n.conn != nil {
			_ = n.conn.Close()
		}
		if n.unreachable {
			culprits = append(culprits, name)
		} else if !n.settled {
			silent = append(silent, name)
		}
	}
	r.mu.Unlock()
	select {
	case <-step.ended:
		why = cmp.Or(r.srunSaid.String(), fmt.Sprint("srun ended: ", step.err))
	default:
		// What a running srun has printed may be a mere remark.
		why = strings.TrimSuffix(fmt.Sprintf("no word from the node within %v; %s", patience.Round(time.Second), said), "; ")
		step.Stop()
	}
	if len(culprits) == 0 {
		return silent, why
	}
	return culprits, why
}
