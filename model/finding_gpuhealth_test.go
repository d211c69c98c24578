package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/profile"
)

// gpuBoard is how the GPUs of a made-up host are joined.
type gpuBoard int

const (
	nvswitchBoard gpuBoard = iota
	// bridgedBoard has NVLinks between GPUs 0 and 1, 2 and 3 and so on, and four GPUs on each socket.
	bridgedBoard
	pcieBoard
)

// madeUpGPUs is a healthy cluster whose copies between GPUs scatter by noise.
type madeUpGPUs struct {
	board       gpuBoard
	hosts, gpus int
	noise       float64
	noNVML      bool
}

func (c madeUpGPUs) run(lot *rand.Rand) *profile.Run {
	run := &profile.Run{End: &profile.End{}}
	run.Header.Options.Probes = []profile.Section{profile.SectionGPU, profile.SectionCompute}
	links := []int{12, 16, 18}[lot.IntN(3)]
	for h := range c.hosts {
		host := string(rune('a' + h))
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: host})
		run.Add(profile.Inventory{Host: host, BootID: host})
		for index := range c.gpus {
			g := profile.GPU{Host: host, Index: index, Name: "H100", NUMANode: new(index / 4)}
			run.Add(g)
			run.Timings = append(run.Timings, matmul(profile.Matmul, g.Endpoint(), gpuSeconds, 1000, 5000)...)
			c.addPeers(run, g, links, lot)
		}
	}
	return run
}

func (c madeUpGPUs) addPeers(run *profile.Run, g profile.GPU, links int, lot *rand.Rand) {
	old := new(lot.Int64N(1e6))
	health := profile.GPUHealth{
		Host: g.Host, Index: g.Index, Time: time.Unix(1e9, 0), LogRead: true,
		GPUVitals: profile.GPUVitals{SMClockMHz: 345, Celsius: 30, Watts: 70, Throttle: profile.ThrottleIdle},
		GPUState:  profile.GPUState{PowerLimitWatts: 700, RemappedRows: lot.IntN(2), NVLinks: new(0)},
		Counters:  profile.GPUCounters{CorrectedECC: old, UncorrectedECC: new(int64), PCIeReplays: old, NVLinkRecoveries: old, NVLinkCRCErrors: old},
	}
	for other := range c.gpus {
		if other == g.Index {
			continue
		}
		peer, rate := profile.GPUPeer{Index: other, PCIe: profile.PathNode}, 24e9
		if other/4 != g.Index/4 {
			peer.PCIe, rate = profile.PathSockets, 9e9
		}
		if c.board == nvswitchBoard {
			health.NVLinks, health.SwitchLinks, health.Fabric, rate = &links, links, profile.FabricReady, 20e9*float64(links)
		} else if c.board == bridgedBoard && other == g.Index^1 {
			health.NVLinks, peer.NVLinks, rate = &links, links, 20e9*float64(links)
		}
		health.Peers = append(health.Peers, peer)
		for _, size := range []int64{32 * mib, 64 * mib} {
			seconds := (2e-6 + float64(size)/rate) * math.Exp(c.noise*lot.NormFloat64())
			run.Add(profile.Timing{
				Pattern: profile.Stream, From: g.Endpoint(), To: fmt.Sprintf("%s/gpu%d", g.Host, other), Bytes: size,
				Stats: profile.Stats{Count: 6, Median: seconds}, Conditions: &profile.Conditions{Memory: profile.Peer},
			})
		}
	}
	during := profile.GPUHealth{Host: g.Host, Index: g.Index, Moment: profile.MomentDuring}
	during.GPUVitals = profile.GPUVitals{SMClockMHz: 1700 + lot.IntN(100), Celsius: 60, Watts: 690, Throttle: profile.ThrottlePowerCap}
	if c.noNVML {
		health = profile.GPUHealth{Host: g.Host, Index: g.Index, Unread: "cannot load"}
		during.GPUVitals = profile.GPUVitals{}
	}
	health.Moment = profile.MomentBefore
	run.Add(health)
	run.Add(during)
	health.Moment, health.Time = profile.MomentAfter, health.Time.Add(time.Minute)
	run.Add(health)
}

// copying slows the copies between GPUs whose endpoints begin so.
func copying(loss float64, from, to string) change {
	return slowing(1/(1-loss), func(t *profile.Timing) bool {
		return t.To != "" && strings.HasPrefix(t.From, from) && strings.HasPrefix(t.To, to)
	})
}

func copyingBothWays(loss float64, a, b string) change {
	return allOf(copying(loss, a, b), copying(loss, b, a))
}

func allOf(changes ...change) change {
	return func(run *profile.Run) {
		for _, apply := range changes {
			apply(run)
		}
	}
}

// reading edits the readings at some moments of the GPUs whose endpoints begin so.
func reading(prefix string, edit func(*profile.GPUHealth), moments ...profile.Moment) change {
	return func(run *profile.Run) {
		for i := range run.GPUHealth {
			if h := &run.GPUHealth[i]; strings.HasPrefix(fmt.Sprintf("%s/gpu%d", h.Host, h.Index), prefix) && slices.Contains(moments, h.Moment) {
				edit(h)
			}
		}
	}
}

func gpuGists(m *Model) string {
	var gists []string
	for _, f := range m.Findings {
		gists = append(gists, strings.Join(strings.Fields(fmt.Sprintln(f.Severity, f.Kind, strings.Join(f.Hosts, ","), f.Device, f.PeerDevice, f.Direction)), " "))
	}
	return strings.Join(gists, "; ")
}

func TestHealthyGPUClustersPass(t *testing.T) {
	lot := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		c := madeUpGPUs{gpuBoard(lot.IntN(3)), 1 + lot.IntN(5), 1 + lot.IntN(8), 0.01 * lot.Float64(), lot.IntN(4) == 0}
		if m := Build(c.run(lot)); len(m.Findings) > 0 || m.Outcome != Pass {
			t.Errorf("%+v: %s; %q", c, gpuGists(m), m.Missing)
		}
	}
}

func TestNoisyCopiesBetweenGPUsDrainNobody(t *testing.T) {
	lot := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		c := madeUpGPUs{gpuBoard(lot.IntN(3)), 1 + lot.IntN(5), 4 + lot.IntN(5), 0.02 + 0.03*lot.Float64(), false}
		if m := Build(c.run(lot)); m.Outcome == Fail {
			t.Errorf("%+v: %s", c, gpuGists(m))
		}
	}
}

func TestAGPUBehindNVSwitchIsNamedFromALossOf5Percent(t *testing.T) {
	lot := rand.New(rand.NewPCG(5, 6))
	for range 150 {
		c := madeUpGPUs{nvswitchBoard, 1 + lot.IntN(5), 3 + lot.IntN(6), 0.004 * lot.Float64(), false}
		host, device := string(rune('a'+lot.IntN(c.hosts))), fmt.Sprint("gpu", lot.IntN(c.gpus))
		loss, way, run := []float64{0.05, 1.0 / 18, 0.3, 14.0 / 15}[lot.IntN(4)], []string{"out", "in", "both"}[lot.IntN(3)], c.run(lot)
		if way != "in" {
			copying(loss, host+"/"+device, host)(run)
		}
		if way != "out" {
			copying(loss, host, host+"/"+device)(run)
		}
		m := Build(run)
		if want := fmt.Sprint("problem slow-peer-links ", host, " ", device, " ", way); gpuGists(m) != want || !slices.Equal(m.Verdict().BadHosts, []string{host}) {
			t.Errorf("%+v with a loss of %.3f: got %q, want %q", c, loss, gpuGists(m), want)
		}
	}
}

func TestEachGPUFaultIsOneFinding(t *testing.T) {
	const before, during, after = profile.MomentBefore, profile.MomentDuring, profile.MomentAfter
	type health = profile.GPUHealth
	hgx, box := madeUpGPUs{nvswitchBoard, 3, 8, 0.003, false}, madeUpGPUs{bridgedBoard, 3, 8, 0.003, false}
	with := func(c madeUpGPUs, hosts, gpus int) madeUpGPUs { c.hosts, c.gpus = hosts, gpus; return c }
	blind := madeUpGPUs{nvswitchBoard, 1, 4, 0.003, true}
	afterwards := func(edit func(*health)) change { return reading("a/gpu1", edit, after) }
	rise := func(count **int64, by int64) { *count = new(**count + by) }
	linkDown := func(prefix string) change {
		return reading(prefix, func(h *health) { h.NVLinks, h.SwitchLinks = new(*h.NVLinks-1), max(0, h.SwitchLinks-1) }, before, after)
	}
	hot := func(prefix string) change {
		return reading(prefix, func(h *health) { h.Throttle, h.Celsius, h.SMClockMHz = profile.ThrottleThermal, 90, 990 }, during)
	}
	capped := reading("a/gpu1", func(h *health) { h.PowerLimitWatts = 400 }, before, after)
	slowMatmul, slowPeers := slowing(1.5, matmulOn("a/gpu1", 1)), copyingBothWays(0.3, "a/gpu1", "a")
	logged := func(uptime float64, moments ...profile.Moment) change {
		return reading("a/gpu1", func(h *health) { h.LoggedXids = []profile.LoggedXid{{Code: 79, Uptime: uptime}} }, moments...)
	}
	unseen := func(prefix string, state health) change {
		return allOf(reading(prefix, func(h *health) {
			*h = health{Host: h.Host, Index: h.Index, Moment: profile.MomentSearch, Hidden: state.Hidden, Missing: state.Missing}
		}, before, during, after), withoutGPUs(prefix))
	}
	const unhealthy, noted = "problem unhealthy-gpu a gpu1", "note unhealthy-gpu a gpu1"
	for name, c := range map[string]struct {
		cluster     madeUpGPUs
		change      change
		want, words string
	}{
		"two slow GPUs":       {with(hgx, 1, 4), allOf(slowPeers, copyingBothWays(0.1, "a/gpu3", "a")), "problem slow-peer-links a gpu1 both; problem slow-peer-links a gpu3 both", "NVML shows no cause"},
		"slow board":          {hgx, copying(0.06, "b", "b"), "problem slow-peer-links b", "The GPUs of b copy"},
		"one slow pair":       {hgx, copyingBothWays(0.2, "a/gpu1", "a/gpu6"), "problem slow-peer-links a gpu1 gpu6 both", "between a/gpu1 and a/gpu6"},
		"only two GPUs":       {with(hgx, 2, 2), copyingBothWays(0.06, "a/gpu1", "a"), "problem slow-peer-links a gpu0 gpu1 both", ""},
		"one way of two GPUs": {with(hgx, 1, 2), copying(0.5, "a/gpu1", "a"), "problem slow-peer-links a gpu1 gpu0 out", ""},
		"one odd timing": {hgx, slowing(2, func(t *profile.Timing) bool { return t.From+t.To == "a/gpu1a/gpu2" && t.Bytes == 64*mib }),
			"note slow-peer-links a gpu1 gpu2 out", "once"},
		"slow bridge":           {with(box, 1, 8), copyingBothWays(0.3, "a/gpu2", "a/gpu3"), "problem slow-peer-links a gpu2 gpu3 both", "bridge"},
		"slow on PCIe":          {madeUpGPUs{pcieBoard, 1, 8, 0.01, false}, copyingBothWays(0.5, "a/gpu1", "a"), "problem slow-peer-links a gpu1 both", "ACS"},
		"slow on every link":    {box, slowPeers, "problem slow-peer-links a gpu1 both", ""},
		"against other hosts":   {box, copyingBothWays(0.2, "a/gpu1", "a/gpu6"), "problem slow-peer-links a gpu1 gpu6 both", ""},
		"built so on all hosts": {box, allOf(copying(0.5, "a/gpu1", "a/gpu6"), copying(0.5, "b/gpu1", "b/gpu6"), copying(0.5, "c/gpu1", "c/gpu6")), "", ""},
		"without NVML":          {blind, copyingBothWays(14.0/15, "a/gpu1", "a"), "problem slow-peer-links a gpu1 both", ""},
		"an older ape's run":    {hgx, allOf(slowPeers, func(r *profile.Run) { r.GPUHealth = nil }), "", ""},

		"throttles":             {hgx, hot("a/gpu1"), unhealthy, "throttles (thermal slowdown, 90 °C, 990 MHz)"},
		"slow as it throttles":  {hgx, allOf(hot("a/gpu1"), slowMatmul, slowPeers), "problem slow-device a gpu1", "; it throttles"},
		"the whole host is hot": {hgx, hot("b"), "problem unhealthy-gpu b", "All 8 GPUs"},
		"power limit":           {hgx, capped, noted, "400 W, against 700 W"},
		"slow at its limit":     {hgx, allOf(capped, slowMatmul, slowPeers), "problem slow-device a gpu1", "power limit of 400 W"},
		"locked clocks":         {hgx, allOf(slowMatmul, reading("a/gpu1", func(h *health) { h.SMClockMHz = 1100 }, during)), "problem slow-device a gpu1", "ran at 1100 MHz"},
		"link down":             {with(hgx, 1, 8), linkDown("a/gpu1"), unhealthy, "NVLinks up, where"},
		"slow with a link down": {hgx, allOf(linkDown("a/gpu1"), copyingBothWays(1.0/18, "a/gpu1", "a")), "problem slow-peer-links a gpu1 both", "NVLinks up"},
		"a switch port on each": {hgx, allOf(linkDown("b"), copying(1.0/18, "b", "b")), "problem slow-peer-links b", "gpu0 has"},
		"link of a bridge down": {box, allOf(linkDown("a/gpu2"), linkDown("a/gpu3")), "problem unhealthy-gpu a gpu2 gpu3 both", "gpu3 has"},
		"MIG":                   {hgx, reading("a/gpu1", func(h *health) { h.MIG, h.NVLinks, h.SwitchLinks = true, new(0), 0 }, before, after), "", ""},
		"two unrelated faults":  {hgx, allOf(linkDown("a/gpu1"), slowMatmul), unhealthy + "; problem slow-device a gpu1", ""},
		"double-bit error": {hgx, afterwards(func(h *health) {
			h.Counters.UncorrectedECC, h.RemapPending, h.Xids = new(int64(1)), true, []profile.Xid{48, 63}
		}), unhealthy, "1 uncorrectable ECC error since its last reset; it has faulty memory"},
		"failed remapping":  {hgx, afterwards(func(h *health) { h.RemapFailed = true }), unhealthy, "replaced"},
		"corrected errors":  {hgx, afterwards(func(h *health) { rise(&h.Counters.CorrectedECC, 3) }), noted, "corrected 3"},
		"a few replays":     {hgx, afterwards(func(h *health) { rise(&h.Counters.PCIeReplays, 3) }), noted, "3 PCIe replays"},
		"many replays":      {hgx, afterwards(func(h *health) { rise(&h.Counters.PCIeReplays, 500) }), unhealthy, "500 PCIe replays"},
		"NVLink errors":     {hgx, afterwards(func(h *health) { rise(&h.Counters.NVLinkCRCErrors, 50000) }), unhealthy, "50,000 NVLink errors"},
		"NVLink retrains":   {hgx, afterwards(func(h *health) { rise(&h.Counters.NVLinkRecoveries, 1) }), unhealthy, "retrain"},
		"fabric":            {hgx, afterwards(func(h *health) { h.Fabric = profile.FabricFailed }), unhealthy, "nvidia-fabricmanager"},
		"a program's Xid":   {hgx, afterwards(func(h *health) { h.Xids = []profile.Xid{13, 31, 43} }), "", ""},
		"an old Xid":        {hgx, logged(5, before, after), noted, "before the run"},
		"an old Xid recurs": {hgx, allOf(logged(5, before), logged(9, after)), unhealthy, "Xid 79 (fell off the bus) during"},
		"failed and lost": {hgx, allOf(afterwards(func(h *health) { h.Lost = true }), func(r *profile.Run) {
			r.Add(profile.Failure{Host: "a", Device: "gpu1", Cause: profile.CauseStalled, Error: "it hung"})
		}), "problem failed-device a gpu1", "it hung; it has fallen off the bus"},

		"missing":      {hgx, unseen("a/gpu1", health{Missing: true}), "problem missing-device a gpu1", "on the PCI bus"},
		"hidden":       {hgx, unseen("a/gpu1", health{Hidden: "MIG"}), "", ""},
		"all hidden":   {hgx, unseen("a/gpu", health{Hidden: "CUDA_VISIBLE_DEVICES"}), "", ""},
		"GH200's PCIe": {with(hgx, 3, 1), func(r *profile.Run) { r.GPUs[0].C2C, r.GPUs[0].Link.Width, r.GPUs[0].BestLink.Width = true, 1, 16 }, "", ""},
	} {
		run := c.cluster.run(rand.New(rand.NewPCG(7, 8)))
		c.change(run)
		m := Build(run)
		if gpuGists(m) != c.want || c.want != "" && !strings.Contains(m.Findings[0].Message, c.words) || len(m.Missing) > 0 {
			t.Errorf("%s: got %q, want %q with %q\n%+v %q", name, gpuGists(m), c.want, c.words, m.Findings, m.Missing)
		} else if c.want != "" {
			t.Log(m.Findings[0].Message)
		}
	}
}

func TestAHungNVMLLeavesTheVerdictOpen(t *testing.T) {
	run := madeUpGPUs{nvswitchBoard, 2, 2, 0, false}.run(rand.New(rand.NewPCG(9, 10)))
	reading("b/gpu1", func(h *profile.GPUHealth) { h.Hung, h.Unread = true, "it hung" }, profile.MomentAfter)(run)
	reading("a/gpu0", func(h *profile.GPUHealth) { h.Counters.PCIeReplays = new(*h.Counters.PCIeReplays + 2) }, profile.MomentAfter)(run)
	m := Build(run)
	if m.Outcome != Inconclusive || !strings.Contains(m.Missing[0], "b/gpu1") {
		t.Errorf("%s: %q", m.Outcome, m.Missing)
	}
	if h := m.GPUHealth[0]; len(m.GPUHealth) != 4 || h.Endpoint != "a/gpu0" || *h.Rise.PCIeReplays != 2 || h.Idle.Watts != 70 || h.Loaded.Watts != 690 || h.Faults != nil {
		t.Errorf("got %+v", m.GPUHealth)
	}
}
