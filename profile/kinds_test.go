package profile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"
)

// zeroRecords has a record for each field of Run after the header, and one for the second kind of layout.
func zeroRecords() (records Records) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Run]())[1:] {
		records = append(records, reflect.Zero(field.Type.Elem()).Interface().(Record))
	}
	return append(records, Layout{NCCL: true})
}

func TestEveryListInARunHasARow(t *testing.T) {
	names := map[string]bool{}
	for _, record := range zeroRecords() {
		name, err := kindName(record)
		if err != nil {
			t.Error(err)
		}
		names[name] = true
	}
	if len(names) != len(kinds) {
		t.Errorf("a run's lists are of the kinds %v, and the table has %d rows", names, len(kinds))
	}
}

func TestEveryRecordTypeHasARow(t *testing.T) {
	hasRow := map[string]bool{}
	for _, k := range kinds {
		hasRow[reflect.TypeOf(must(k.decode([]byte("{}")))).Name()] = true
	}
	addTo := regexp.MustCompile(`(?m)^func \(\w* ?(\w+)\) addTo\(`)
	for _, file := range must(filepath.Glob("*.go")) {
		for _, method := range addTo.FindAllSubmatch(must(os.ReadFile(file)), -1) {
			if name := string(method[1]); !hasRow[name] {
				t.Errorf("%s: %s has no row in kinds", file, name)
			}
		}
	}
}

func TestRecordsPassAsJSONEvenIfIncomplete(t *testing.T) {
	sent := append(zeroRecords(), Timing{Pattern: Stream, Bytes: 8, Stats: Stats{Median: 1e-6}}, Notice{Message: "two\nlines"})
	var got Records
	if err := json.Unmarshal(must(json.Marshal(sent)), &got); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, %v; want %+v", got, err, sent)
	}
}
