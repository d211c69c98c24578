package web

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/model"
	"ape/profile"
)

// cluster is a simulated switch whose hosts come and go. n0002 sends at half the rate while slow is set.
type cluster struct {
	// mu guards the rest once the cluster is served.
	mu              sync.Mutex
	size            int
	busy, disturbed []string
	slow            bool
	// room, unless it is zero, is how many hosts a run has time for. It takes the first in the list.
	room int
	// log has a line for each run.
	log []string
}

func (c *cluster) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
}

func (c *cluster) runs() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.log, "; ")
}

func (c *cluster) run(only []string) *profile.Run {
	c.mu.Lock()
	defer c.mu.Unlock()
	config := fabric.InfiniBand(1, 1, c.size)
	if c.slow {
		config.SlowHosts = []fabric.SlowHost{{Host: 1, Out: 0.5}}
	}
	f := fabric.New(config)
	listed := func(name string) bool { return only == nil || slices.Contains(only, name) }
	f.Run.Header.Hosts = lists.Filter(f.Run.Header.Hosts, func(h profile.Host) bool { return listed(h.Name) })
	f.Run.Inventories = lists.Filter(f.Run.Inventories, func(i profile.Inventory) bool { return listed(i.Host) })
	var idle []int
	for i, name := range f.Hosts {
		if listed(name) && slices.Contains(c.busy, name) {
			f.Run.Add(profile.Busy{Host: name, Reason: "other traffic on <ib0>"})
		} else if listed(name) && (c.room == 0 || only != nil || len(idle) < c.room) {
			idle = append(idle, i)
		}
	}
	for i, from := range idle {
		for by := 1; by < min(len(idle), 4); by++ {
			pair := fabric.Pair{From: from, To: idle[(i+by)%len(idle)]}
			f.Sweep(0, pair)
			f.Stream(pair)
		}
	}
	for i, timing := range f.Run.Timings {
		if slices.Contains(c.disturbed, timing.From) {
			f.Run.Timings[i].Disturbed = profile.OtherTraffic
		}
	}
	f.Run.Header.Started = time.Now()
	f.Run.Add(profile.End{Time: time.Now()})
	return f.Run
}

// serve measures the cluster every hour, and returns a second later.
func (c *cluster) serve(t *testing.T, config Config) *store {
	config.Data, config.Every = t.TempDir(), time.Hour
	config.Revisit = func(_ context.Context, dir string, only []string) error {
		line := strings.TrimSpace(time.Now().UTC().Format("15:04 ") + strings.ReplaceAll(strings.Join(only, " "), "n000", ""))
		c.change(func() { c.log = append(c.log, line) })
		time.Sleep(time.Second / 2)
		return profile.Save(dir, c.run(only))
	}
	config.Measure = func(ctx context.Context, dir string) error { return config.Revisit(ctx, dir, nil) }
	s := open(t, config)
	go s.runSchedule(t.Context())
	pass(time.Second)
	return s
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func fetch(s *store, path string) string {
	answer := httptest.NewRecorder()
	s.routes().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer.Body.String()
}

func measuredAt(host string, at time.Time) string {
	return fmt.Sprintf("ape_host_last_measured_timestamp_seconds{host=%q} %v\n", host, float64(at.Unix()))
}

func TestABusyHostIsRevisited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, c := time.Now(), &cluster{size: 8, busy: []string{"n0002"}, slow: true}
		s := c.serve(t, Config{Keep: 10})
		pass(20 * time.Minute)
		metrics := fetch(s, "/metrics")
		contains(t, metrics, `ape_host_busy{host="n0002"} 1`, "\nape_run_success 1", "\nape_serve_runs 1\n", measuredAt("n0008", began))
		if strings.Contains(metrics, `timestamp_seconds{host="n0002"}`) {
			t.Error("a host that was never measured has an age")
		}

		c.change(func() { c.busy = nil })
		pass(35 * time.Minute)
		if got := c.runs(); got != "00:00; 00:15 2 8 7 6; 00:30 2 8 7 6" {
			t.Errorf("the runs were %s", got)
		}
		contains(t, fetch(s, "/metrics"), `ape_host_busy{host="n0002"} 0`, `ape_host_problems{host="n0002"} 1`, `ape_host_up{host="n0001"} 1`,
			measuredAt("n0002", began.Add(30*time.Minute)), measuredAt("n0001", began), `ape_run_verdict{verdict="incomplete"} 1`)
		contains(t, fetch(s, "/"), "Open problems", "n0002 sends at", "4 hosts measured again since", "4 (revisit)", "<h1>INCONCLUSIVE")
		contains(t, fetch(s, "/api/v1/hosts"), `"last_measured":"`+began.Add(30*time.Minute).Format("2006-01-02T15:04"))
	})
}

func TestRevisitsKeepToTheShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{size: 4, busy: []string{"n0002"}}
		c.serve(t, Config{Keep: 10, MaxShare: 0.5 / (40 * 60)})
		pass(90 * time.Minute)
		if got := c.runs(); got != "00:00; 00:40 2 4 3 1; 01:20" {
			t.Errorf("the runs were %s", got)
		}
	})
}

func TestTheLongestUnmeasuredGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{size: 18, room: 3}
		s := c.serve(t, Config{Keep: 1})
		pass(80 * time.Minute)
		// The first hour has room for 12 hosts, so the second starts with the others.
		contains(t, strings.Split(c.runs(), "; ")[5], "01:15 n0013 n0014 n0015 ")
		pass(15 * time.Minute)
		if s.current.Load().latest.standing.ByAge()[0].Run == "" {
			t.Errorf("a host was never measured in %q", c.runs())
		}
	})
}

func TestAProblemOutlastsABusySpell(t *testing.T) {
	const problem = `ape_host_findings{direction="out",host="n0002",kind="slow-host",severity="problem"} 1`
	for name, spell := range map[string]*cluster{
		"busy":             {busy: []string{"n0002"}},
		"another is busy":  {busy: []string{"n0005"}},
		"disturbed":        {disturbed: []string{"n0002"}},
		"too few are idle": {busy: []string{"n0003", "n0004", "n0005"}},
		"all are busy":     {busy: []string{"n0001", "n0002", "n0003", "n0004", "n0005"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, c := time.Now(), &cluster{size: 5, slow: true}
				s := c.serve(t, Config{Keep: 1})
				c.change(func() { c.busy, c.disturbed = spell.busy, spell.disturbed })
				pass(3 * time.Hour)
				restarted := open(t, Config{Data: s.Data})
				restarted.scan(t.Context(), untilLatest)
				for _, service := range []*store{s, restarted} {
					metrics := fetch(service, "/metrics")
					contains(t, metrics, problem, "\nape_run_success 1", "\nape_run_regressions 0")
					if len(spell.busy) > 1 || name == "busy" {
						contains(t, metrics, measuredAt("n0002", began))
					}
				}

				c.change(func() { c.busy, c.disturbed, c.slow = nil, nil, false })
				pass(time.Hour)
				contains(t, fetch(s, "/metrics"), `ape_host_problems{host="n0002"} 0`, `ape_run_verdict{verdict="ok"} 1`, "\nape_run_regressions 0")
			})
		})
	}
}

func TestWhatClearsAProblem(t *testing.T) {
	hosts := []model.Host{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	both := []string{"a", "b"}
	for _, c := range []struct {
		problem    model.Finding
		unmeasured string
		revisit    bool
		want       string
	}{
		{model.Finding{Part: model.PartHosts, Hosts: both}, "b", false, "[[b]]"},
		{model.Finding{Part: model.PartLink, Hosts: both}, "b", false, "[[a b]]"},
		{model.Finding{Part: model.PartLink, Hosts: both}, "c", false, "[]"},
		{model.Finding{Part: model.PartDevice, Hosts: both[:1], Device: "gpu1"}, "a/gpu1", false, "[[a]]"},
		{model.Finding{Part: model.PartDevice, Hosts: both[:1], Device: "gpu1"}, "a/gpu0", false, "[]"},
		{model.Finding{Part: model.PartHost, Hosts: both[:1], Kind: model.FailedHost}, "a", false, "[]"},
		{model.Finding{Part: model.PartHost, Hosts: []string{"gone"}}, "", false, "[]"},
		{model.Finding{Part: model.PartHost, Hosts: []string{"elsewhere"}}, "", true, "[[elsewhere]]"},
		{model.Finding{Part: model.PartUplink, Hosts: both}, "a", false, "[]"},
		{model.Finding{Part: model.PartUplink, Hosts: both}, "", true, "[[a b]]"},
	} {
		now := standingOf([]*digest{
			{figures: hosts, Revisit: c.revisit, coverage: coverage{unmeasured: map[string]bool{c.unmeasured: true}}},
			{figures: hosts, problems: []model.Finding{c.problem}},
		})
		if got := fmt.Sprint(lists.Map(now.Problems, func(p knownProblem) []string { return p.Hosts })); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAClearedProblemStaysCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{size: 6, slow: true}
		s := c.serve(t, Config{Keep: 1})
		c.change(func() { c.busy, c.slow = []string{"n0006"}, false }) // so the first run stays, for this host's age
		pass(time.Hour)
		c.change(func() { c.disturbed, c.slow = []string{"n0002"}, true })
		pass(3 * time.Hour)
		contains(t, fetch(s, "/metrics"), `ape_host_problems{host="n0002"} 0`)
	})
}
