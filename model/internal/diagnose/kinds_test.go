package diagnose

import (
	"os"
	"strings"
	"testing"
)

func TestEveryKindHasOneRowAndIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/findings.md")
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for _, row := range kinds {
		if seen[row.kind] || row.detect == nil || row.summary == "" || !strings.Contains(string(manual), "`"+row.kind+"`") {
			t.Errorf("%s is listed twice, lacks a detector or a summary, or is not in docs/findings.md", row.kind)
		}
		seen[row.kind] = true
	}
}

func TestANewKindDrainsNoHost(t *testing.T) {
	if (kind{}).drain != DrainNone || DrainOf("from-a-later-release", Host) != DrainNone || DrainOf("slow-host", Host) != DrainAll ||
		DrainOf("slow-nccl", Host) != DrainAll || DrainOf("slow-nccl", Hosts) != DrainNone {
		t.Error("only a row that says so may drain a host")
	}
}

func TestNamesStayText(t *testing.T) {
	f := Finding{Part: Host, Hosts: []string{"{measured}"}, detail: "{part}"}.withFigures(1e9, 4e9, bytesPerSecond).
		saying(Confirmed, "{part} has {measured}, {share} of {expected}, on {detail}", "see {part}")
	f.putIntoWords(kind{summary: "{part} is slow"})
	if f.Message != "{measured} has 1.00 GB/s, 25% of 4.00 GB/s, on {part}. Next step: see {part}." || f.Summary != "{measured} is slow" {
		t.Errorf("got %q and %q", f.Message, f.Summary)
	}
}
