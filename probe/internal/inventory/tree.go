package inventory

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// tree is a folder of the kernel's small text files. What cannot be read is empty.
type tree string

func (t tree) path(name string) string { return filepath.Join(string(t), name) }

func (t tree) sub(name string) tree { return tree(t.path(name)) }

func (t tree) text(name string) string {
	data, _ := os.ReadFile(t.path(name))
	return strings.TrimSpace(string(data))
}

// names lists the folder in alphabetical order.
func (t tree) names() []string {
	entries, _ := os.ReadDir(string(t))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// numbered returns, in order, the numbers of the entries named like prefix0, prefix1.
func (t tree) numbered(prefix string) []int {
	var numbers []int
	for _, name := range t.names() {
		digits, ok := strings.CutPrefix(name, prefix)
		if n, err := strconv.Atoi(digits); ok && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// field returns the value of the first line in text that reads "key: value".
func field(text, key string) string {
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, ":"); ok && strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
