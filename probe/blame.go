package probe

import (
	"errors"
	"fmt"
	"slices"

	"ape/probe/internal/mpijob"
	"ape/probe/internal/plan"
	"ape/probe/internal/session"
	"ape/profile"
)

// peersBeforeBlame is how many peers a host may fail with, having worked with none, before
// the host is blamed. Each such failure costs a timeout.
const peersBeforeBlame = 3

// hostHistory is how a host's steps have gone so far. It names other hosts by their indexes.
type hostHistory struct {
	// worked is set once it has finished a step with another host.
	worked bool
	// failedTo are the hosts to which its link is used no more.
	failedTo []int
	// stalledWith are its peers, in either direction, in the steps that broke a job.
	stalledWith []int
	// diedSendingTo is its one peer when its rank first died, if it was the sender.
	diedSendingTo *int
}

// noteOutcome keeps the history that blame rests on. A link that changes bytes is used no more.
func (p *linkProbe) noteOutcome(s *stepRun) {
	if s.finished && s.From != s.To {
		p.history[s.From].worked, p.history[s.To].worked = true, true
	}
	if s.wrongBytes != "" {
		p.failLink(s.Step, profile.CauseWrongBytes, s.wrongBytes)
	}
}

// blame puts a break, as mpijob explained it, down to a link or a host. It returns an explanation that is neither's.
func (p *linkProbe) blame(explanation error, underWay []plan.Step) error {
	if loss, ok := errors.AsType[*mpijob.LossError](explanation); ok {
		p.blameLoss(loss, stepsWith(underWay, loss.Host))
		return nil
	}
	if failed, ok := errors.AsType[*mpijob.TaskError](explanation); ok {
		// Under load a host is in two steps. One whose ends both hung is the likelier cause.
		steps := stepsWith(underWay, failed.Hosts...)
		both := slices.IndexFunc(steps, func(s plan.Step) bool {
			from, to := p.hosts(s)
			return slices.Contains(failed.Hosts, from) && slices.Contains(failed.Hosts, to)
		})
		if len(steps) > 0 {
			p.blameStep(steps[max(both, 0)], failed.Why)
		}
		return nil
	}
	return explanation
}

func stepsWith(steps []plan.Step, hosts ...*session.Host) []plan.Step {
	wanted := session.Indexes(hosts)
	return slices.DeleteFunc(slices.Clone(steps), func(s plan.Step) bool { return !slices.Contains(wanted, s.From) && !slices.Contains(wanted, s.To) })
}

// blameLoss fails a host whose rank has died again. A library may abort a sender whose messages do not arrive,
// so a sender that dies twice on one link costs only that link.
func (p *linkProbe) blameLoss(loss *mpijob.LossError, steps []plan.Step) {
	h, history := loss.Host, &p.history[loss.Host.Index]
	sending := len(steps) == 1 && steps[0].To != h.Index
	switch {
	case !loss.Again && sending:
		history.diedSendingTo = &steps[0].To
	case !loss.Again:
	case sending && history.diedSendingTo != nil && *history.diedSendingTo == steps[0].To:
		p.blameStep(steps[0], "on "+h.Name+" "+loss.Why)
	default:
		p.session.FailHost(h, profile.CauseStalled, loss.Why)
	}
}

func peerOf(host int, s plan.Step) int {
	if host == s.From {
		return s.To
	}
	return s.From
}

// blameStep fails a link, and then those of its hosts that look to be at fault themselves.
func (p *linkProbe) blameStep(s plan.Step, why string) {
	p.failLink(s, profile.CauseStalled, why)
	for _, host := range []int{s.From, s.To} {
		history := &p.history[host]
		if peer := peerOf(host, s); !slices.Contains(history.stalledWith, peer) {
			history.stalledWith = append(history.stalledWith, peer)
		}
		if !history.worked && len(history.stalledWith) >= peersBeforeBlame {
			p.session.FailHost(p.session.Hosts[host], profile.CauseStalled,
				fmt.Sprintf("its measurements failed with %d peers, and finished with none: %s", peersBeforeBlame, why))
		}
	}
}

func (p *linkProbe) failLink(s plan.Step, cause profile.Cause, why string) {
	from, to := p.hosts(s)
	p.history[s.From].failedTo = append(p.history[s.From].failedTo, s.To)
	p.session.Log.Fail(profile.Failure{Host: from.Name, Peer: to.Name, Cause: cause, Error: why})
}
