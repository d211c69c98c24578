package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"ape/probe/internal/plan"
	"ape/probe/internal/wire"
	"ape/profile"
)

const (
	// finalizeGrace lets MPI end by itself and free what a kill would leave. Some libraries hang there.
	finalizeGrace = time.Second
	// startPerHost adds to the deadline for a job's start, since launchers work through their hosts in turn.
	startPerHost = 100 * time.Millisecond
)

// job is one layout of ranks that is up on a set of hosts.
type job struct {
	transport profile.Transport
	hosts     []*host
	size      int
	// healthy ends with the first sign of trouble.
	healthy context.Context
	trouble context.CancelCauseFunc
	started chan struct{}
	// launcherEnded is closed once launcher says how the MPI launcher exited.
	launcherEnded chan struct{}
	launcher      wire.Reply
	// stopLauncher is set if the launcher is the controller's own child.
	stopLauncher func()

	mu      sync.Mutex
	members map[*host]*member
	ready   int
	// active holds the steps that ranks are at.
	active map[plan.Step]bool
	// firstLoss is the first rank or daemon to go. Those after it are the launcher's doing.
	firstLoss *loss
}

type member struct {
	sharesKernel bool
	joined       int
	ranks        []wire.Ready
}

// loss is a rank or an MPI daemon that ended on a host.
type loss struct {
	host *host
	why  string
}

func (l *loss) Error() string { return l.host.Name + ": " + l.why }

var errLauncherEnded = errors.New("the MPI launcher ended")

// startJob returns the job even if it did not start, to be looked into and closed. ranksOn is nil for a job that times the network.
func startJob(ctx context.Context, n *network, transport profile.Transport, hosts []*host, ranksOn map[*host]int) (*job, error) {
	j := &job{
		transport: transport, hosts: hosts, members: map[*host]*member{}, active: map[plan.Step]bool{},
		started: make(chan struct{}), launcherEnded: make(chan struct{}),
	}
	j.healthy, j.trouble = context.WithCancelCause(ctx)
	patience := n.fleet.Timeout + time.Duration(len(hosts))*startPerHost
	deadline := time.AfterFunc(patience, func() { j.trouble(fmt.Errorf("it still hung after %v", patience)) })
	defer deadline.Stop()

	kernels, byName := map[string]int{}, map[string]*host{}
	for _, h := range slices.Backward(hosts) {
		j.members[h] = &member{ranks: make([]wire.Ready, cmp.Or(ranksOn[h], wire.RanksPerHost))}
		j.size += len(j.members[h].ranks)
		kernels[h.kernel()]++
		byName[n.launchName(h, hosts)] = h
	}
	for h, m := range j.members {
		m.sharesKernel = kernels[h.kernel()] > 1
	}
	restrict := n.hasDeadEnds(hosts)
	onEach(hosts, func(h *host) {
		j.open(h, byName, wire.Job{
			Transport: transport, Interfaces: portNames(n.addresses(h)), Restrict: restrict,
			SharedKernel: j.members[h].sharesKernel, Ranks: len(j.members[h].ranks), Unbound: ranksOn != nil,
		})
	})
	if transport == profile.MPI && j.healthy.Err() == nil {
		j.launch(n, restrict)
	}
	select {
	case <-j.started:
		return j, nil
	case <-j.healthy.Done():
		return j, context.Cause(j.healthy)
	}
}

// launchName is a host's name for the MPI launcher: an address, since an ssh alias means nothing there.
func (n *network) launchName(h *host, hosts []*host) string {
	if len(hosts) == 1 {
		return "localhost"
	}
	for _, a := range n.addresses(h) {
		if a.ip.Is4() {
			return a.ip.String()
		}
	}
	return h.Inventory.Hostname
}

// open waits until a host's agent is ready for its ranks.
func (j *job) open(h *host, byName map[string]*host, spec wire.Job) {
	stop := context.AfterFunc(h.agent.alive, func() { j.trouble(fmt.Errorf("%s was lost", h.Name)) })
	context.AfterFunc(j.healthy, func() { stop() })
	opened := make(chan struct{})
	h.agent.send(wire.Order{Open: &spec}, func(reply wire.Reply) {
		switch event := reply.Event; {
		case event.Relay != nil:
			go j.relay(byName[event.Relay.Host], *event.Relay)
		case event.Gone != "":
			j.lose(h, event.Gone)
		case event.Joined || event.Ready != nil:
			j.admit(h, *event)
		default:
			close(opened)
		}
	})
	select {
	case <-opened:
	case <-j.healthy.Done():
	}
}

func (j *job) launch(n *network, restrict bool) {
	if n.fleet.Slurm != nil {
		j.launchBySrun(n.fleet.Slurm.Args)
		return
	}
	var launch wire.Launch
	var all []address
	for _, h := range j.hosts {
		launch.Hosts = append(launch.Hosts, wire.LaunchHost{Name: n.launchName(h, j.hosts), Ranks: len(j.members[h].ranks), Scratch: h.Scratch})
		all = append(all, n.addresses(h)...)
	}
	if restrict {
		launch.Interfaces = portNames(all)
	}
	j.hosts[0].agent.send(wire.Order{Launch: &launch}, func(reply wire.Reply) {
		j.launcher = reply
		close(j.launcherEnded)
		j.trouble(errLauncherEnded)
	})
}

func (j *job) relay(to *host, relay wire.Relay) {
	if to == nil {
		j.trouble(fmt.Errorf("the MPI launcher asked for a host %q that is not in the job", relay.Host))
		return
	}
	// A daemon that leaves its shell behind ends the command well, and lives on.
	if reply, _ := to.agent.call(j.healthy, wire.Order{Shell: relay.Command}, nil); reply.Error != "" {
		j.lose(to, withOutput("its MPI daemon ended with "+reply.Error, reply.Output))
	}
}

func (j *job) admit(h *host, event wire.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case event.Slot >= len(j.members[h].ranks):
		j.trouble(fmt.Errorf("the launcher started too many ranks on %s", h.Name))
	case event.Joined:
		j.members[h].joined++
	case j.transport == profile.MPI && event.Ready.WorldSize != j.size:
		j.trouble(fmt.Errorf("the world has %d ranks and not %d, as when a library does not belong to its launcher", event.Ready.WorldSize, j.size))
	default:
		j.members[h].ranks[event.Slot] = *event.Ready
		if j.ready++; j.ready == j.size {
			close(j.started)
		}
	}
}

func (j *job) lose(h *host, why string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.firstLoss == nil {
		j.firstLoss = &loss{h, why}
		j.trouble(j.firstLoss)
	}
}

func (j *job) rank(h *host, slot int) wire.Ready {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.members[h].ranks[slot]
}

func (j *job) begin(steps ...plan.Step) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range steps {
		j.active[s] = true
	}
}

func (j *job) end(steps ...plan.Step) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range steps {
		delete(j.active, s)
	}
}

// stepsOf lists the steps that a host has begun and not ended.
func (j *job) stepsOf(h *host) []plan.Step {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(j.active)), func(s plan.Step) bool { return s.From != h.index && s.To != h.index })
}

// close ends every process of the job.
func (j *job) close(ctx context.Context) {
	var grace time.Duration
	if j.healthy.Err() == nil && j.transport == profile.MPI {
		grace = finalizeGrace
	}
	j.trouble(errDismissed)
	// An agent that does not answer is lost or dismissed, and then ends its processes unasked.
	onEach(j.hosts, func(h *host) { _, _ = h.agent.call(ctx, wire.Order{Close: &wire.Close{Grace: grace}}, nil) })
	if j.stopLauncher != nil {
		j.stopLauncher()
	}
}
