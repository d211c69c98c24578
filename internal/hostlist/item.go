package hostlist

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"

	"ape/profile"
)

const maxNameLength = 253 // as in DNS

var (
	namePattern = regexp.MustCompile(`^\w[\w.-]*$`)
	// numericName is meant as an address, or is a stray number. Resolvers read 010.1 as 8.0.0.1.
	numericName = regexp.MustCompile(`^\d+(\.[\d.-]*)?$`)
)

// addItem adds [USER@]PATTERN[:SLOTS] or ssh://[USER@]PATTERN[:PORT].
func (l *list) addItem(item string, s settings) error {
	pattern, err := s.takeFrom(item)
	if err != nil {
		return err
	}
	names, err := expand(pattern)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := checkName(name); err != nil {
			return err
		}
		if cmp.Or(s.slots, s.slotLimit) > 0 {
			l.slotsSaid[name] = true
		}
		// Open MPI too takes max_slots for slots where only it is given.
		host := profile.Host{Name: name, Slots: cmp.Or(s.slots, s.slotLimit, 1), User: s.user, Port: s.port}
		if err := l.add(host); err != nil {
			return err
		}
	}
	return nil
}

// takeFrom moves an item's user, port and slots into s, and returns the rest.
func (s *settings) takeFrom(item string) (string, error) {
	item, isURL := strings.CutPrefix(item, "ssh://")
	if isURL {
		item = strings.TrimSuffix(item, "/")
	}
	if i := strings.LastIndexByte(item, '@'); i >= 0 {
		if err := s.setUser(item[:i]); err != nil {
			return "", err
		}
		item = item[i+1:]
	}
	pattern, number := cutNumber(item)
	switch {
	case number == "":
		return pattern, nil
	case isURL:
		return pattern, setNumber(&s.port, "port", number, maxPort)
	case number == "22":
		return "", portOrSlots(22)
	}
	return pattern, s.setBareSlots(number)
}

// cutNumber splits off a final ":N". Before one, an IPv6 address must be in brackets.
func cutNumber(item string) (pattern, number string) {
	pattern = item
	if i := strings.LastIndexByte(item, ':'); i > 0 && isDigits(item[i+1:]) && (item[i-1] == ']' || strings.Count(item, ":") == 1) {
		pattern, number = item[:i], item[i+1:]
	}
	if inner := strings.Trim(pattern, "[]"); pattern == "["+inner+"]" && isAddress(inner) {
		pattern = inner
	}
	return pattern, number
}

func isAddress(name string) bool {
	address, err := netip.ParseAddr(name)
	return err == nil && (address.Zone() == "" || namePattern.MatchString(address.Zone()))
}

func checkName(name string) error {
	const hint = "a name has letters, digits and . _ - and starts with a letter or digit; start a comment with #"
	switch {
	case len(name) > maxNameLength:
		return badInput(hint, "the name %.40q... is longer than %d characters", name, maxNameLength)
	case isAddress(name):
		return nil
	case !namePattern.MatchString(name):
		return badInput(hint, "%+.80q is not a host name", name)
	case numericName.MatchString(name):
		return badInput(`write slots as "n01 slots=4", and a range of addresses as 192.0.2.[1-4]`, "%q is neither a host name nor an IP address", name)
	}
	return nil
}
