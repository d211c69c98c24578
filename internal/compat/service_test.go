package compat

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// hangTimeout only ends a hang. The service is ready within a second, unless the machine is swamped.
const hangTimeout = 2 * time.Minute

var listening = regexp.MustCompile(`address=(127\.0\.0\.1:\d+)`)

// serve starts the service on the sample runs, and returns its address. Its own run fails, since ssh refuses.
func (w workspace) serve() string {
	cmd := w.command("serve n01 --launcher openssh --data runs --listen 127.0.0.1:0")
	log, err := cmd.StderrPipe()
	check(w.t, err)
	check(w.t, cmd.Start())
	w.t.Cleanup(func() {
		check(w.t, cmd.Process.Signal(syscall.SIGTERM))
		if err := cmd.Wait(); err != nil {
			w.t.Errorf("after SIGTERM the service must exit 0: %v", err)
		}
	})
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if address := listening.FindStringSubmatch(lines.Text()); address != nil {
			return "http://" + address[1]
		}
	}
	w.t.Fatal("the service ended without saying where it listens")
	return ""
}

func get(t *testing.T, url string) (status int, mediaType string, body []byte) {
	t.Helper()
	client := http.Client{Timeout: hangTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	check(t, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	check(t, err)
	mediaType, _, _ = strings.Cut(response.Header.Get("Content-Type"), ";")
	return response.StatusCode, mediaType, body
}

func await(t *testing.T, url string, phrases ...string) {
	t.Helper()
	for deadline := time.Now().Add(hangTimeout); ; time.Sleep(20 * time.Millisecond) {
		_, _, body := get(t, url)
		if !slices.ContainsFunc(phrases, func(phrase string) bool { return !bytes.Contains(body, []byte(phrase)) }) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s lacks one of %q: %s", url, phrases, body)
		}
	}
}

func TestRoutesAndMetrics(t *testing.T) {
	w := newWorkspace(t)
	service := w.serve()
	await(t, service+"/api/v1/runs", `"healthy"`, `"faulty"`, `"run-`)
	await(t, service+"/api/v1/status", `"failure":{`, `"running":false`, `"next"`)

	routes := facts{}
	for _, route := range []string{
		"/", "/?run=healthy", "/metrics", "/-/healthy",
		"/api/v1/status", "/api/v1/runs", "/api/v1/model", "/api/v1/model?run=absent", "/api/v1/changes",
		"/api/v1/history?host=n0001", "/api/v1/history", "/api/v1/predict",
		"/api/v1/predict?from=n0001/gpu0&to=n0002&size=1MiB", "/api/v1/predict?from=n0001&to=n0001/gpu0&size=8&pageable=true",
		"/api/v1/predict?allreduce=1MiB&hosts=n0001,n0002", "/api/v1/predict?matmul=100&on=n0001", "/api/v1/predict?from=n0001&to=unknown&size=8",
	} {
		status, mediaType, body := get(t, service+route)
		routes.add(route, "gives", fmt.Sprint(status), mediaType)
		if mediaType == "application/json" {
			routes.addJSON(t, route, body)
		}
	}
	wantKept(t, "routes.txt", routes)

	metrics := facts{}
	_, _, scraped := get(t, service+"/metrics")
	metrics.addMetrics(t, "/metrics", scraped)
	for _, run := range []string{"runs/faulty", "runs/trained"} {
		w.ape("report " + run)
		stored, err := os.ReadFile(filepath.Join(w.dir, run, "metrics.prom"))
		check(t, err)
		metrics.addMetrics(t, "metrics.prom", stored)
	}
	wantKept(t, "metrics.txt", metrics)
}

// enumerated are the labels whose values are ape's own words, which queries spell out.
var enumerated = []string{"copies", "direction", "kind", "measure", "memory", "operation", "severity", "status", "verdict"}

func (f facts) addMetrics(t *testing.T, source string, text []byte) {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	check(t, err)
	for name, family := range families {
		f.add(source, name, "is a", strings.ToLower(family.GetType().String()))
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if slices.Contains(enumerated, label.GetName()) {
					f.add(source, name, "has", fmt.Sprintf("%s=%q", label.GetName(), label.GetValue()))
				} else {
					f.add(source, name, "has", label.GetName())
				}
			}
		}
	}
}
