package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	// listedFlag matches the shorthand, the name and the kind of value. A switch has no value.
	listedFlag = regexp.MustCompile(`(?m)^  (?:(-\w),|   ) (--\S+)(?: (\S+))?  `)
)

func TestFlags(t *testing.T) {
	w := newWorkspace(t)
	help, _ := w.ape("--help")
	commands := []string{"", "man"} // the help lists neither
	for _, listed := range listedCommand.FindAllSubmatch(help, -1) {
		commands = append(commands, string(listed[1]))
	}
	flags := facts{}
	for _, name := range commands {
		command := strings.TrimSpace("ape " + name)
		help, _ := w.ape(name + " --help")
		for _, listed := range listedFlag.FindAllStringSubmatch(string(help), -1) {
			shorthand, flag, value := listed[1], listed[2], listed[3]
			if shorthand != "" {
				flags.add(command, shorthand, "is", flag)
			}
			// Each choice is a fact of its own, so that one may be added.
			for choice := range strings.SplitSeq(value, "|") {
				flags.add(command, strings.TrimSpace(flag+" "+choice))
			}
		}
	}
	wantKept(t, "flags.txt", flags)
}

// Status 3 needs a host that answers and one that does not, so the tests in e2e hold it.
func TestExitStatuses(t *testing.T) {
	w := newWorkspace(t)
	statuses := facts{}
	for _, line := range []string{
		"version", "no-such-command", "run --no-such-flag",
		"hosts n[01-02]", "hosts n[01-",
		"run n01 --launcher openssh --dry-run", "run n01 --launcher openssh -o refused", "run n01 --launcher openssh -o runs/healthy",
		"doctor n01 --launcher openssh", "train n01 --launcher openssh -o untrained",
		"report runs/healthy", "report runs/faulty", "report absent",
		"check runs/healthy", "check runs/faulty", "check runs/faulty --bad-hosts", "check runs/healthy --min-bandwidth 1TB/s", "check absent",
		"diff runs/healthy runs/healthy", "diff runs/healthy runs/faulty", "diff runs/healthy absent",
		"predict runs/healthy n0001 n0002 8", "predict runs/healthy n0001 unknown 8", "predict runs/faulty n0001 down 8",
		"place runs/healthy -n 2", "place runs/healthy -n 100",
		"export runs/healthy --format csv", "import absent.csv -o imported", "serve",
	} {
		_, status := w.ape(line)
		statuses.add("ape", line, "exits", fmt.Sprint(status))
	}
	wantKept(t, "statuses.txt", statuses)
}

func TestJSONOfCommands(t *testing.T) {
	w := newWorkspace(t)
	keys := facts{}
	for _, line := range []string{
		"report runs/faulty", "check runs/faulty", "diff runs/healthy runs/faulty", "place runs/faulty -n 4",
		"run n01 n02 --launcher openssh --dry-run",
		"predict runs/faulty n0001/gpu0 n0002 1MiB", "predict runs/faulty --allreduce 1MiB", "predict runs/faulty --matmul 100 --on n0001",
		"predict runs/healthy --train resnet50 --step-time 0.1s", "doctor n01 --launcher openssh",
	} {
		stdout, _ := w.ape(line + " --json")
		keys.addJSON(t, "ape "+line+" --json", stdout)
	}
	stored, err := os.ReadFile(filepath.Join(w.dir, "runs/faulty/model.json"))
	check(t, err)
	keys.addJSON(t, "model.json", stored)

	check(t, os.WriteFile(filepath.Join(w.dir, "large.csv"), allPairsCSV(packedHosts), 0o644))
	stdout, _ := w.ape("import large.csv -o large --json")
	keys.addJSON(t, "ape import large.csv --json", stdout)
	wantKept(t, "outputs.txt", keys)
}

// packedHosts is the fewest hosts whose links model.json packs.
const packedHosts = 129

func allPairsCSV(hosts int) []byte {
	text := []byte("sender,receiver,nbytes,seconds\n")
	for pair := range hosts * hosts {
		text = fmt.Appendf(text, "n%d,n%d,8,1e-6\n", pair/hosts, pair%hosts)
	}
	return text
}

// addJSON adds the path and the type of each value in a document.
func (f facts) addJSON(t *testing.T, source string, text []byte) {
	t.Helper()
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, member := range value {
				walk(path+"."+key, member)
			}
		case []any:
			for _, element := range value {
				walk(path+"[]", element)
			}
		case nil:
		default:
			f.add(source+":", path, fmt.Sprintf("%T", value))
		}
	}
	var document any
	if err := json.Unmarshal(text, &document); err != nil {
		t.Errorf("%s: %v: %.200s", source, err, text)
	}
	walk("", document)
}
