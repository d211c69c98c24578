package probe

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ape/probe/internal/slurm"
	"ape/probe/internal/wire"
	"ape/profile"
)

// fleet is the hosts of a run, their agents, and the one way out for records.
type fleet struct {
	Config
	hosts      []*host
	named      map[string]*host
	token      string
	abort      context.CancelCauseFunc
	rounds     atomic.Int64
	began      time.Time
	topics     sync.Map
	earlier    earlier
	agentSteps []*slurm.Agents

	mu sync.Mutex
	// over is set once Run has returned, after which the callbacks must not be used.
	over bool
	// run holds the records so far, which the next stage is planned from.
	run profile.Run
	// after is the expected time of the stages that follow the one that is running.
	after time.Duration
}

type host struct {
	profile.Host
	index int
	// agent is nil if the host could not be reached. Welcome is what it said first.
	agent *remote
	wire.Welcome
	failed atomic.Bool
	// gpuList is the answer to the search for its GPUs.
	gpuList wire.Reply
}

func newFleet(config Config, abort context.CancelCauseFunc) *fleet {
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	if config.Launch == nil {
		config.Launch = launchLocal
	}
	f := &fleet{Config: config, token: rand.Text(), abort: abort, began: time.Now(), named: map[string]*host{}}
	if config.Earlier != nil {
		f.takeUp(config.Earlier)
	}
	f.run.Header = profile.Header{Hosts: config.Hosts, Options: config.Options}
	for _, listed := range config.Hosts {
		f.add(listed)
	}
	return f
}

func (f *fleet) add(listed profile.Host) *host {
	h := &host{Host: listed, index: len(f.hosts)}
	f.hosts, f.named[h.Name] = append(f.hosts, h), h
	return h
}

// onEach does the work for all hosts at once.
func onEach(hosts []*host, work func(*host)) {
	var group sync.WaitGroup
	for _, h := range hosts {
		group.Go(func() { work(h) })
	}
	group.Wait()
}

func indexes(hosts []*host) []int {
	list := make([]int, len(hosts))
	for i, h := range hosts {
		list[i] = h.index
	}
	return list
}

// names lists some hosts for a message.
func names(hosts []*host) string {
	const most = 4
	var list []string
	for _, h := range hosts[:min(len(hosts), most)] {
		list = append(list, h.Name)
	}
	if len(hosts) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(list, ", "), len(hosts)-most)
	}
	return strings.Join(list, ", ")
}

func (f *fleet) live() []*host {
	var live []*host
	for _, h := range f.hosts {
		if h.agent != nil && !h.failed.Load() {
			live = append(live, h)
		}
	}
	return live
}

// nextRound numbers the measurements that are about to run together.
func (f *fleet) nextRound() int { return int(f.rounds.Add(1)) }

func (f *fleet) start(ctx context.Context, hosts []*host) {
	advance := f.stage("Reaching hosts", len(hosts))
	launch := f.launcherFor(ctx, hosts)
	onEach(hosts, func(h *host) {
		defer advance(1)
		if err := f.startAgent(ctx, h, launch); err != nil && ctx.Err() == nil {
			f.failHost(h, profile.CauseLogin, err.Error())
		}
	})
}

func (f *fleet) startAgent(ctx context.Context, h *host, launch Launcher) error {
	stream, err := launch(ctx, h.Host, wire.RoleKeeper)
	if err != nil {
		return err
	}
	agent := newRemote(stream, f.Timeout)
	// The agent spends up to two timeouts on a cold MPI install, and as many on the user's set-up.
	patience := 3 * f.Timeout
	if f.Options.Setup != "" {
		patience += 2 * f.Timeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("it hangs while reading the host's inventory"))
	defer cancel()
	reply, err := agent.call(ctx, wire.Order{Hello: &wire.Hello{
		Token: f.token, Index: h.index, Timeout: f.Timeout, Setup: f.Options.Setup,
		WantMPI: usesNetwork(f.Options) && f.Options.Transport != string(profile.TCP), MPIRun: f.Options.MPIRun,
	}}, nil)
	if err != nil {
		agent.close()
		if reply.Error != "" {
			return err
		}
		return fmt.Errorf("the agent did not start: %s", withOutput(err.Error(), stream.Stderr()))
	}
	h.agent, h.Welcome = agent, *reply.Welcome
	h.Inventory.Host = h.Name
	f.record(h.Inventory)
	context.AfterFunc(agent.alive, func() { f.noteLoss(h) })
	return nil
}

// noteLoss fails a host whose agent has ended by itself.
func (f *fleet) noteLoss(h *host) {
	if cause := context.Cause(h.agent.alive); cause != nil && !errors.Is(cause, errDismissed) {
		f.failHost(h, profile.CauseLost, withOutput(cause.Error(), h.agent.stream.Stderr()))
	}
}

// rollCall waits until each host has answered or is known to be lost, and reports whether all answered.
func (f *fleet) rollCall(ctx context.Context, hosts []*host) bool {
	var absent atomic.Bool
	onEach(hosts, func(h *host) {
		if _, err := h.agent.call(ctx, wire.Order{}, nil); err != nil {
			absent.Store(true)
			f.noteLoss(h)
		}
	})
	return !absent.Load()
}

func (f *fleet) close() {
	f.mu.Lock()
	f.over = true
	f.mu.Unlock()
	onEach(f.hosts, func(h *host) {
		if h.agent != nil {
			h.agent.close()
		}
	})
	for _, agents := range f.agentSteps {
		agents.Stop()
	}
}

func (f *fleet) record(record profile.Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.over {
		return
	}
	f.run.Add(record)
	if err := f.Record(record); err != nil {
		f.over = true
		f.abort(err)
	}
}

// recorded is the run so far. Records that come later do not change it.
func (f *fleet) recorded() *profile.Run {
	f.mu.Lock()
	defer f.mu.Unlock()
	run := f.run
	return &run
}

func (f *fleet) expectAfter(after time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.after = after
}

// stage announces a stage of total units of work, and returns the function that counts some as done.
func (f *fleet) stage(name string, total int) (advance func(units int)) {
	done := 0
	advance = func(units int) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if done += units; f.Progress != nil && !f.over {
			f.Progress(Progress{Stage: name, Done: done, Total: total, After: f.after})
		}
	}
	advance(0)
	return advance
}

// failHost drops a host from the run. Only its first failure counts.
func (f *fleet) failHost(h *host, cause profile.Cause, why string) {
	if !h.failed.Swap(true) {
		f.record(profile.Failure{Time: time.Now(), Host: h.Name, Cause: cause, Error: why})
	}
}

func (f *fleet) failDevice(h *host, device string, cause profile.Cause, why string) {
	f.record(profile.Failure{Time: time.Now(), Host: h.Name, Device: device, Cause: cause, Error: why})
}

func (f *fleet) failLink(from, to *host, cause profile.Cause, why string) {
	f.record(profile.Failure{Time: time.Now(), Host: from.Name, Peer: to.Name, Cause: cause, Error: why})
}

func (f *fleet) notice(section profile.Section, format string, args ...any) {
	f.record(profile.Notice{Section: section, Message: fmt.Sprintf(format, args...)})
}

// noticeOnce gives only the first notice on a topic.
func (f *fleet) noticeOnce(section profile.Section, topic, format string, args ...any) {
	f.recordOnce(topic, profile.Notice{Section: section, Message: fmt.Sprintf(format, args...)})
}

func (f *fleet) recordOnce(topic string, notice profile.Notice) {
	if _, said := f.topics.LoadOrStore(topic, true); !said {
		f.record(notice)
	}
}

// withOutput adds what a process printed to the reason for its failure, less MPI's rows of dashes.
func withOutput(reason, printed string) string {
	const most = 600
	var words []string
	for word := range strings.FieldsSeq(printed) {
		if len(strings.Trim(word, "-=*")) > 0 || len(word) < 4 {
			words = append(words, word)
		}
	}
	if len(words) == 0 {
		return reason
	}
	return fmt.Sprintf("%s: %.*s", reason, most, strings.Join(words, " "))
}
