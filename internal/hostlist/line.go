package hostlist

import (
	"regexp"
	"strings"
)

var (
	spacedSign = regexp.MustCompile(` ?([=,]) ?`)
	// gridEngineTail is the queue and processor range that follow a host and its slots in $PE_HOSTFILE.
	gridEngineTail = regexp.MustCompile(`^(\S+ \d+) [\w.-]+@[\w.-]+ (?:UNDEFINED|<NULL>|\d+,[\d,:]+)$`)
)

// splitWords cuts at white space, except beside "=" and ",".
func splitWords(text string) []string {
	text = strings.Join(strings.Fields(text), " ")
	if strings.Contains(text, "@") {
		text = gridEngineTail.ReplaceAllString(text, "$1")
	}
	if strings.ContainsAny(text, "=,") {
		text = spacedSign.ReplaceAllString(text, "$1")
	}
	return strings.Fields(text)
}

func (l *list) addLine(line string) error {
	line, _, _ = strings.Cut(line, "#")
	words := splitWords(line)
	if len(words) > 1 && isAddress(words[0]) && !isAddress(words[1]) && !isSetting(words[1]) {
		return badInput("keep either the address or the name; if they are two hosts, give each a line",
			"%s followed by %.80q looks like a line of /etc/hosts", words[0], words[1])
	}
	return l.addWords(words)
}

// entry is a comma-separated list of hosts, and the words after it that describe them.
type entry struct {
	hosts    string
	settings []string
}

func isSetting(word string) bool { return strings.Contains(word, "=") || isDigits(word) }

func isDigits(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }

func (l *list) addWords(words []string) error {
	entries, err := groupWords(words)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := l.addEntry(e); err != nil {
			return err
		}
	}
	return nil
}

func groupWords(words []string) ([]entry, error) {
	var entries []entry
	described := false
	for _, word := range words {
		switch {
		case !isSetting(word):
			entries = append(entries, entry{hosts: word})
		case len(entries) == 0:
			return nil, badInput(`start with the host, as in "n01 slots=4"`, "%.80q is not a host name", word)
		default:
			last := &entries[len(entries)-1]
			last.settings = append(last.settings, word)
			described = true
		}
	}
	// In "a b slots=4", a may have one slot or four. In "a np=4 bigmem", bigmem is no host at all.
	for _, e := range entries {
		if described && len(e.settings) == 0 {
			return nil, badInput(`join hosts that share settings with commas, as in "n01,n02 slots=4", or give each its own; delete words that are not hosts`,
				"%.80q is ambiguous: it has no settings, and a host beside it has", e.hosts)
		}
	}
	return entries, nil
}

func (l *list) addEntry(e entry) error {
	shared, err := parseSettings(e.settings)
	if err != nil {
		return err
	}
	for _, item := range splitItems(e.hosts) {
		if err := l.addItem(item, shared); err != nil {
			return err
		}
	}
	return nil
}

// splitItems cuts at the commas outside brackets.
func splitItems(word string) []string {
	var items []string
	start, inside := 0, false
	for i, c := range word + "," {
		switch {
		case c == '[' || c == ']':
			inside = c == '['
		case c == ',' && (!inside || i == len(word)):
			if i > start {
				items = append(items, word[start:i])
			}
			start = i + 1
		}
	}
	return items
}
