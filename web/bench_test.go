package web

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ape/profile"
)

// BenchmarkScrape scrapes simulated runs of 256 and of 1,024 hosts.
func BenchmarkScrape(b *testing.B) {
	var series []float64
	var took []time.Duration
	for _, hosts := range []int{256, 1024} {
		data := b.TempDir()
		must(b, profile.Save(filepath.Join(data, "run"), simulated(hosts/4)))
		s := start(b, Config{Data: data})
		text := s.get("/metrics", 200)
		series, took = append(series, float64(strings.Count(text, "\nape_"))), nil
		for range 50 {
			began := time.Now()
			s.get("/metrics", 200)
			took = append(took, time.Since(began))
		}
		s.stop()
	}
	b.ReportMetric(series[1], "series")
	b.ReportMetric(series[1]/series[0], "series-ratio")
	b.ReportMetric(slices.Max(took).Seconds()*1e3, "slowest-ms")
	if series[1] > 4.2*series[0] || slices.Max(took) > 100*time.Millisecond {
		b.Errorf("%v series, and up to %v a scrape", series, slices.Max(took))
	}
}

// BenchmarkTurnover has 20 clients scrape while 100 simulated runs of 64 hosts come and go.
func BenchmarkTurnover(b *testing.B) {
	s, step := startScripted(b, b.TempDir(), 10)
	step(simulated(16))
	var scrapes, failures atomic.Int64
	var done atomic.Bool
	var clients sync.WaitGroup
	for range 20 {
		clients.Go(func() {
			for ; !done.Load(); time.Sleep(50 * time.Millisecond) {
				status, body, err := s.request(http.MethodGet, "/metrics")
				scrapes.Add(1)
				if err != nil || status != http.StatusOK || !strings.Contains(body, `ape_host_up{host="n0064"} 1`) {
					failures.Add(1)
				}
			}
		})
	}
	for range 100 {
		step(simulated(16))
	}
	done.Store(true)
	clients.Wait()
	b.ReportMetric(float64(scrapes.Load()), "scrapes")
	if failures.Load() > 0 {
		b.Errorf("%d scrapes failed", failures.Load())
	}
}
